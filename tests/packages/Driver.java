import android.graphics.Bitmap;
import android.graphics.ImageFormat;
import android.graphics.PixelFormat;
import android.graphics.Rect;
import android.media.Image;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.*;
import org.ldrdeploy.ldrnet.*;

/** Uses the Java API as apps do, and prints JSON lines of a name and what came of it. */
public class Driver {
    static LDRNet locator;

    public static void main(String[] args) throws Exception {
        if (args[0].equals("documents")) {
            documents();
            return;
        }
        locator = new LDRNet();
        int width = Integer.parseInt(args[1]), height = Integer.parseInt(args[2]);
        byte[] rgba = System.in.readNBytes(4 * width * height), nv21 = System.in.readAllBytes();
        frames(rgba, nv21, width, height);
        mistakes(rgba, nv21, width, height);
        forgedCalls();
        print("threads", () -> distinctResultsOfThreads(rgba, width, height));
        print("facts", () -> '"' + LDRNet.getVersion() + " " + LDRNet.getInstructionSet() + '"');

        var other = new com.ldrnet.my_app.My_LDRNet2();
        var frame = com.ldrnet.my_app.Frame.nv21(nv21, width, height, 90);
        var mask = other.segment(frame);
        print("mask", () -> Arrays.toString(mask.getProbabilities()));
        print("mask facts", () -> List.of(mask.getWidth(), mask.getHeight(), mask.get(3, 17)));
        print("mask version", () -> '"' + com.ldrnet.my_app.My_LDRNet2.getVersion() + '"');
        print("outside the mask", () -> mask.get(14, 0));
        print("corners of a mask", () -> Arrays.toString(other.locate(frame).getCorners()));
    }

    /** Each line holds corners, scores, heads, a guide and a size, with semicolons between. */
    static void documents() {
        for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); ) {
            String[] parts = lines.nextLine().split(";", -1);
            Document one = new Document(floats(parts[0]), floats(parts[1]), ints(parts[2]));
            int[] size = ints(parts[4]);
            System.out.println(Arrays.deepToString(new Object[] {
                one.isPresent(), one.getClassIndex(), one.getClasses(), one.getConfidence(),
                one.getAngle(), one.getOrientation(), one.distanceTo(floats(parts[3])),
                new int[] {one.getRectifiedWidth(), one.getRectifiedHeight()},
                one.homography(size[0], size[1]),
            }));
        }
    }

    static void frames(byte[] rgba, byte[] nv21, int width, int height) {
        ByteBuffer padded = ByteBuffer.allocate(rgba.length + 9).position(9).put(rgba).position(4);
        ByteBuffer within = padded.slice().position(5);
        locate("rgba array", () -> packed(ByteBuffer.wrap(rgba), width, height, 90));
        locate("rgba slice", () -> packed(within, width, height, 90));
        locate("rgba read-only", () -> packed(within.asReadOnlyBuffer(), width, height, 90));
        locate("rgba direct", () -> packed(direct(padded.array()).position(9), width, height, 90));
        locate("rgba image", () -> Frame.of(
                new Camera(PixelFormat.RGBA_8888, width, height, plane(direct(rgba), 4 * width, 4)), 90));
        for (Bitmap.Config config : Bitmap.Config.values()) {
            locate("rgba " + config, () -> Frame.of(new Bitmap(direct(rgba), width, height, config), 90));
        }
        locate("yuv nv21", () -> Frame.nv21(nv21, width, height, 90));
        locate("yuv image", () -> Frame.of(camera(nv21, width, height), 90));
        locate("video image", () -> Frame.of(camera(nv21, width, height), 90, Frame.Format.YUV_709_VIDEO));
        print("classes", () -> Arrays.toString(locator.locate(Frame.nv21(nv21, width, height, 90)).getClasses()));
    }

    static void mistakes(byte[] rgba, byte[] nv21, int width, int height) {
        locate("short buffer", () -> packed(direct(rgba).limit(rgba.length - 1), width, height, 0));
        locate("short nv21", () -> Frame.nv21(Arrays.copyOf(nv21, nv21.length - 1), width, height, 0));
        locate("huge nv21", () -> Frame.nv21(nv21, 65536, 65536, 0));
        locate("negative width", () -> packed(direct(rgba), -width, height, 0));
        locate("odd rotation", () -> Frame.nv21(nv21, width, height, 45));
        locate("no planes", () -> new Frame(Frame.Format.YUV_FULL, width, height, 0));
        locate("jpeg", () -> Frame.of(new Camera(ImageFormat.JPEG, width, height), 0));
        locate("closed image", () -> {
            try (Image image = camera(nv21, width, height)) {
                return Frame.of(image, 0);
            }
        });
        print("mask of corners", () -> locator.segment(Frame.nv21(nv21, width, height, 0)));
    }

    /** The native method itself, with one argument wrong at a time. */
    static void forgedCalls() {
        ByteBuffer pixel = ByteBuffer.allocateDirect(3);
        Object[][] forgeries = {
            {"nothing", 0, layout(0, 3)},
            {"size", 0, layout(0, 4)}, {"offset", 0, layout(1, 3)}, {"sign", 0, layout(-1, 3)},
            {"overflow", 0, layout(Integer.MAX_VALUE, 3)}, {"layout", 0, new int[15]},
            {"buffers", 1, new ByteBuffer[2]}, {"heap", 1, new ByteBuffer[] {ByteBuffer.allocate(3), null, null}},
            {"array", 2, new byte[][] {new byte[2], null, null}}, {"arrays", 2, null},
            {"workspace", 3, pixel}, {"null", 3, null}, {"refinement", 4, 3},
            {"document", 5, new float[14]}, {"scores", 6, new float[4]},
        };
        for (Object[] forgery : forgeries) {
            Object[] arguments = {
                layout(0, 3), new ByteBuffer[] {pixel, null, null}, new byte[3][],
                ByteBuffer.allocateDirect(4 << 20), 0, new float[15], new float[5],
            };
            arguments[(int) forgery[1]] = forgery[2];
            print("forged " + forgery[0], () -> {
                Method method = Class.forName("org.ldrdeploy.ldrnet.LDRNetCore").getDeclaredMethod(
                        "locate", int[].class, ByteBuffer[].class, byte[][].class, ByteBuffer.class,
                        int.class, float[].class, float[].class);
                method.setAccessible(true);
                return method.invoke(null, arguments);
            });
        }
    }

    static int distinctResultsOfThreads(byte[] rgba, int width, int height) throws Exception {
        Set<String> results = ConcurrentHashMap.newKeySet();
        List<Callable<Boolean>> calls = new ArrayList<>();
        for (int number = 0; number < 2000; number++) {
            Frame frame = packed(ByteBuffer.wrap(rgba), width, height, number % 4 * 90);
            calls.add(() -> results.add(Arrays.toString(locator.locate(frame).getCorners())));
        }
        ExecutorService threads = Executors.newFixedThreadPool(4);
        threads.invokeAll(calls);
        threads.shutdown();
        return results.size();
    }

    static int[] layout(int offset, int size) {
        return Arrays.copyOf(new int[] {1, 1, 1, 0, offset, size}, 16);
    }

    static Frame packed(ByteBuffer bytes, int width, int height, int rotation) {
        return new Frame(Frame.Format.RGBA, width, height, rotation, new Frame.Plane(bytes));
    }

    /** As phones give it: U and V overlap, each without the other's last byte. Y has been read. */
    static Image camera(byte[] nv21, int width, int height) {
        int luma = width * height, stride = (width + 1) / 2 * 2, chroma = nv21.length - luma - 1;
        ByteBuffer all = direct(nv21);
        return new Camera(ImageFormat.YUV_420_888, width, height,
                plane(part(all, 0, luma).position(luma), width, 1),
                plane(part(all, luma + 1, chroma), stride, 2), plane(part(all, luma, chroma), stride, 2));
    }

    static ByteBuffer part(ByteBuffer all, int start, int size) {
        return all.duplicate().position(start).limit(start + size).slice();
    }

    static Image.Plane plane(ByteBuffer bytes, int rowStride, int pixelStride) {
        return new Image.Plane() {
            public ByteBuffer getBuffer() { return bytes; }
            public int getRowStride() { return rowStride; }
            public int getPixelStride() { return pixelStride; }
        };
    }

    static class Camera extends Image {
        final int format, width, height;
        Plane[] planes;
        Rect crop;

        Camera(int format, int width, int height, Plane... planes) {
            this.format = format;
            this.width = width;
            this.height = height;
            this.planes = planes;
        }

        public int getFormat() {
            if (planes == null) throw new IllegalStateException("Image is already closed");
            return format;
        }

        public int getWidth() { return width; }
        public int getHeight() { return height; }
        public Rect getCropRect() { return crop == null ? super.getCropRect() : crop; }
        public Plane[] getPlanes() { return planes; }
        public void close() { planes = null; }
    }

    static ByteBuffer direct(byte[] bytes) {
        return ByteBuffer.allocateDirect(bytes.length).put(bytes).rewind();
    }

    static float[] floats(String text) {
        double[] numbers = new Scanner(text).tokens().mapToDouble(Double::parseDouble).toArray();
        float[] floats = new float[numbers.length];
        for (int at = 0; at < floats.length; at++) floats[at] = (float) numbers[at];
        return floats;
    }

    static int[] ints(String text) {
        return new Scanner(text).tokens().mapToInt(Integer::parseInt).toArray();
    }

    static void locate(String name, Callable<Frame> frame) {
        print(name, () -> {
            Document document = locator.locate(frame.call());
            return Arrays.deepToString(new float[][] {document.getCorners(), document.getScores()});
        });
    }

    static void print(String name, Callable<Object> action) {
        Object result;
        try {
            result = action.call();
        } catch (Exception error) {
            result = "\"" + (error instanceof InvocationTargetException ? error.getCause() : error) + "\"";
        }
        System.out.println("[\"" + name + "\", " + result + "]");
    }
}
