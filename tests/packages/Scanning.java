import android.graphics.*;
import android.media.Image;
import androidx.camera.core.*;
import java.nio.ByteBuffer;
import java.util.*;
import org.ldrdeploy.ldrnet.*;

/** Refines, tracks and rectifies as apps do. It prints lines as Driver does. */
public class Scanning extends Driver {
    static int width, height;
    static byte[] nv21;

    /** Takes the frame's width and height, and corners that are near those of its document. */
    public static void main(String[] args) throws Exception {
        locator = new LDRNet();
        if (args[0].equals("large")) {
            Bitmap photo = Bitmap.createBitmap(8160, 6120, Bitmap.Config.ARGB_8888);
            Frame frame = Frame.of(photo, 90);
            locator.locate(frame);
            Bitmap page = locator.rectify(frame, new Document(floats("0 0 0 400 300 400 300 0")));
            System.out.println(List.of(photo.timesLocked, photo.locks, page.timesLocked, page.locks));
            return;
        }
        width = Integer.parseInt(args[0]);
        height = Integer.parseInt(args[1]);
        byte[] rgba = System.in.readNBytes(4 * width * height);
        nv21 = System.in.readAllBytes();
        Frame frame = Frame.nv21(nv21, width, height, 90);
        Document rough = new Document(floats(args[2]));

        print("default", () -> describe(locator.locate(frame)));
        print("on", () -> describe(locator.locate(frame, true)));
        print("off", () -> describe(locator.locate(frame, false)));
        print("refined", () -> describe(locator.refine(frame, rough)));
        print("tracked", () -> tracked(rough));
        rectified(frame, rough, rgba);
        cropped(rough);
        analyzed();
    }

    static List<Object> describe(Document one) {
        return List.of(Arrays.toString(one.getCorners()), Arrays.toString(one.getCertainty()),
                one.isPresent(), one.isSteady());
    }

    /** A second of a trembling document with one lost frame, and then a fresh start. */
    static List<Object> tracked(Document still) {
        List<Object> results = new ArrayList<>();
        Tracker tracker = new Tracker();
        for (int number = 0; number < 31; number++) {
            if (number == 30) tracker.reset();
            float[] corners = still.getCorners();
            corners[0] += number % 2;
            Document seen = new Document(corners, new float[] {number == 5 ? -9 : 9}, new int[] {1});
            results.add(describe(tracker.track(seen, number * 40_000_000L)));
        }
        return results;
    }

    static void rectified(Frame frame, Document rough, byte[] rgba) {
        Bitmap photo = new Bitmap(direct(rgba), width, height, Bitmap.Config.ARGB_8888);
        print("bitmap", () -> pixels(locator.rectify(frame, rough, 0.125f)));
        print("bitmap of a bitmap", () -> pixels(locator.rectify(Frame.of(photo, 0), rough)));
        print("buffer", () -> {
            ByteBuffer buffer = ByteBuffer.allocateDirect(5 + 4 * 30 * 20).position(5);
            locator.rectify(frame, rough, 0, buffer, 30, 20);
            return pixels(new Bitmap(buffer.slice(), 30, 20, Bitmap.Config.ARGB_8888));
        });
        Document absent = new Document(rough.getCorners(), new float[] {-1}, new int[] {1});
        print("no document", () -> locator.rectify(frame, absent));
        print("not convex", () -> locator.rectify(frame, new Document(floats("0 0 9 9 0 9 9 0"))));
        attempt("small buffer", () -> locator.rectify(frame, rough, 0, ByteBuffer.allocateDirect(15), 2, 2));
        attempt("immutable target", () -> locator.rectify(frame, rough, 0, photo));
        Bitmap own = Bitmap.createBitmap(9, 9, Bitmap.Config.ARGB_8888);
        attempt("own target", () -> locator.rectify(Frame.of(own, 0), rough, 0, own));
        attempt("bad margin", () -> locator.rectify(Frame.of(photo, 0), rough, -1, own));
        print("locks", () -> photo.locks + own.locks);
        Frame late = Frame.of(photo, 0);
        photo.recycle();
        print("recycled", () -> locator.locate(late));
    }

    static void cropped(Document rough) {
        for (Rect crop : new Rect[] {new Rect(10, 6, 10 + width, 6 + height), new Rect(9, 5, 10 + width, 6 + height)}) {
            Frame frame = Frame.of(padded(crop), 90);
            float[] moved = rough.getCorners();
            for (int at = 0; at < 8; at++) moved[at] += at % 2 == 0 ? 10 : 6;
            print("crop " + crop.left, () -> List.of(describe(locator.locate(frame)),
                    describe(locator.refine(frame, new Document(moved))),
                    pixels(locator.rectify(frame, new Document(moved), 0.125f))));
        }
        print("empty crop", () -> locator.locate(Frame.of(padded(new Rect(9000, 9000, 9001, 9001)), 0)));
        print("nv21 rounded down", () -> locator.locate(Frame.nv21(new byte[33], 5, 5, 0)).getCorners().length);
        print("rounded down", () -> {
            ByteBuffer chroma = ByteBuffer.allocateDirect(4);
            Image image = new Camera(ImageFormat.YUV_420_888, 5, 5,
                    plane(ByteBuffer.allocateDirect(25), 5, 1), plane(chroma, 2, 1), plane(chroma, 2, 1));
            return locator.locate(Frame.of(image, 0)).getCorners().length;
        });
    }

    /** The frame at (10, 6) in a larger I420 image, as a video decoder might give it. */
    static Camera padded(Rect crop) {
        Image.Plane[] planes = camera(nv21, width, height).getPlanes();
        for (int number = 0; number < 3; number++) {
            int half = Math.min(number, 1), stride = width + 30 >> half;
            ByteBuffer bytes = ByteBuffer.allocateDirect(stride * (height + 14 >> half));
            Image.Plane given = planes[number];
            for (int y = 0; y < height + half >> half; y++)
                for (int x = 0; x < width + half >> half; x++)
                    bytes.put((y + (6 >> half)) * stride + x + (10 >> half),
                            given.getBuffer().get(y * given.getRowStride() + x * given.getPixelStride()));
            planes[number] = plane(bytes, stride, 1);
        }
        Camera image = new Camera(ImageFormat.YUV_420_888, width + 30, height + 14, planes);
        image.crop = crop;
        return image;
    }

    static void analyzed() {
        List<DocumentAnalyzer.Result> results = new ArrayList<>();
        DocumentAnalyzer analyzer = new DocumentAnalyzer(results::add);
        analyzer.setRefine(false);
        Rect crop = new Rect(10, 6, 10 + width, 6 + height);
        Matrix toView = new Matrix();
        toView.transform.translate(100, 0);
        for (int number = 0; number < 2; number++) {
            analyzer.analyze(new Proxy(padded(crop), number));
            analyzer.updateTransform(toView);
        }
        print("analyzed", () -> List.of(describe(results.get(1).getDocument()),
                Arrays.toString(results.get(0).getViewCorners()), Arrays.toString(results.get(1).getViewCorners())));
        print("late frame", () -> locator.locate(results.get(1).getFrame()));
        Camera image = padded(crop);
        attempt("failing listener", () -> new DocumentAnalyzer(result -> {
            throw new ArithmeticException("listener");
        }).analyze(new Proxy(image, 0)));
        print("closed after failing", () -> image.planes == null);
    }

    /** Its buffer has half as many pixels each way as the sensor. */
    static class Proxy implements ImageProxy, ImageInfo {
        final Image image;
        final int number;

        Proxy(Image image, int number) {
            this.image = image;
            this.number = number;
        }

        public int getFormat() { return image.getFormat(); }
        public int getWidth() { return image.getWidth(); }
        public int getHeight() { return image.getHeight(); }
        public Rect getCropRect() { return image.getCropRect(); }
        public ImageInfo getImageInfo() { return this; }
        public long getTimestamp() { return number * 33_000_000L; }
        public int getRotationDegrees() { return 90; }
        public void close() { image.close(); }

        public Matrix getSensorToBufferTransformMatrix() {
            Matrix matrix = new Matrix();
            matrix.transform.scale(0.5, 0.5);
            return matrix;
        }

        public PlaneProxy[] getPlanes() {
            return Arrays.stream(image.getPlanes()).map(plane -> new PlaneProxy() {
                public ByteBuffer getBuffer() { return plane.getBuffer(); }
                public int getRowStride() { return plane.getRowStride(); }
                public int getPixelStride() { return plane.getPixelStride(); }
            }).toArray(PlaneProxy[]::new);
        }
    }

    static List<Object> pixels(Bitmap bitmap) {
        byte[] bytes = new byte[bitmap.getByteCount()];
        bitmap.rgba.duplicate().get(bytes);
        return List.of(bitmap.getWidth(), bitmap.getHeight(), '"' + Base64.getEncoder().encodeToString(bytes) + '"');
    }

    static void attempt(String name, Runnable action) {
        print(name, java.util.concurrent.Executors.callable(action));
    }
}
