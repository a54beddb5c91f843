package org.ldrdeploy.ldrnet;

import android.graphics.Bitmap;
import android.graphics.ImageFormat;
import android.graphics.PixelFormat;
import android.graphics.Rect;
import android.media.Image;
import androidx.annotation.NonNull;
import java.nio.Buffer;
import java.nio.ByteBuffer;

/**
 * Pixels of any size, and the clockwise turn in degrees that makes them upright: CameraX's
 * {@code rotationDegrees}. A frame views the memory that it is given, and does not copy it.
 */
public final class Frame {
    /** In the order of the C header's formats. */
    public enum Format {
        RGB, BGR, RGBA, BGRA,
        /** BT.601 from 0 to 255, as cameras give it. */
        YUV_FULL,
        /** BT.601 from 16 to 235. */
        YUV_VIDEO,
        YUV_709_FULL,
        /** BT.709 from 16 to 235, as most HD video decodes. */
        YUV_709_VIDEO;

        int planeCount() {
            return compareTo(YUV_FULL) < 0 ? 1 : 3;
        }
    }

    /** The bytes of a buffer from its position to its limit. A stride of 0 means "no gaps". */
    public static final class Plane {
        private final ByteBuffer bytes;
        private final int rowStride, pixelStride;

        public Plane(@NonNull ByteBuffer buffer, int rowStride, int pixelStride) {
            // Java shows the array behind a read-only buffer to nobody, so that one is copied.
            boolean isHidden = !buffer.isDirect() && !buffer.hasArray();
            this.bytes = isHidden ? copyOf(buffer) : buffer.slice();
            this.rowStride = rowStride;
            this.pixelStride = pixelStride;
        }

        public Plane(@NonNull ByteBuffer buffer) {
            this(buffer, 0, 0);
        }

        /** All of an image's buffer, whose position another reader may have moved. */
        static Plane whole(ByteBuffer buffer, int rowStride, int pixelStride) {
            ByteBuffer bytes = buffer.duplicate();
            ((Buffer) bytes).rewind();
            return new Plane(bytes, rowStride, pixelStride);
        }

        /** The plane from one of its samples on. If the buffer ends before that, it is empty. */
        private Plane from(int column, int row) {
            long start = (long) row * rowStride + (long) column * pixelStride;
            ByteBuffer rest = bytes.duplicate();
            ((Buffer) rest).position((int) Math.min(Math.max(start, 0), rest.limit()));
            return new Plane(rest, rowStride, pixelStride);
        }

        private static ByteBuffer copyOf(ByteBuffer buffer) {
            byte[] copy = new byte[buffer.remaining()];
            buffer.duplicate().get(copy);
            return ByteBuffer.wrap(copy);
        }
    }

    interface Reader {
        void read(Frame open);
    }

    /** Format, width, height and rotation; then each plane's offset, size and two strides. */
    final int[] layout = new int[16];
    final ByteBuffer[] buffers = new ByteBuffer[3];
    final byte[][] arrays = new byte[3][];
    private int left, top;
    /** Asks the image something, which throws IllegalStateException once its memory is gone. */
    private Runnable checkOpen;
    /** If there is one, the plane is empty, and {@link #read} borrows the bitmap's pixels. */
    private Bitmap bitmap;

    /** @param planes one for the RGB formats; Y, U and V for the others */
    public Frame(@NonNull Format format, int width, int height, int rotation, @NonNull Plane... planes) {
        if (planes.length != format.planeCount()) {
            throw new IllegalArgumentException(
                    format + " takes " + format.planeCount() + " planes, not " + planes.length + ".");
        }
        System.arraycopy(new int[] {format.ordinal() + 1, width, height, rotation}, 0, layout, 0, 4);
        for (int number = 0; number < planes.length; number++) {
            ByteBuffer bytes = planes[number].bytes;
            int at = 4 + 4 * number;
            if (bytes.isDirect()) {
                buffers[number] = bytes;
            } else {
                arrays[number] = bytes.array();
                layout[at] = bytes.arrayOffset();
            }
            layout[at + 1] = bytes.remaining();
            layout[at + 2] = planes[number].rowStride;
            layout[at + 3] = planes[number].pixelStride;
        }
    }

    /**
     * The crop rectangle of a YUV_420_888 or RGBA_8888 image from a camera. Corners are still in
     * the pixels of the whole image. Close the image after the frame has been used.
     */
    @NonNull
    public static Frame of(@NonNull Image image, int rotation) {
        return of(image, rotation, formatOfCamera(image.getFormat()));
    }

    /** The same, for an image whose colours are not a camera's, as from a video decoder. */
    @NonNull
    public static Frame of(@NonNull Image image, int rotation, @NonNull Format format) {
        formatOfCamera(image.getFormat()); // This refuses images whose planes cannot be read.
        Image.Plane[] sources = image.getPlanes();
        Plane[] planes = new Plane[sources.length];
        for (int number = 0; number < planes.length; number++) {
            Image.Plane source = sources[number];
            planes[number] = Plane.whole(source.getBuffer(), source.getRowStride(), source.getPixelStride());
        }
        Rect crop = image.getCropRect();
        return cropped(format, image.getWidth(), image.getHeight(), rotation, planes, crop, image::getFormat);
    }

    /**
     * A bitmap, which must not be recycled until the frame has been used. One that is not
     * ARGB_8888 is first converted by {@code Bitmap.copy}.
     */
    @NonNull
    public static Frame of(@NonNull Bitmap bitmap, int rotation) {
        Bitmap.Config wanted = Bitmap.Config.ARGB_8888;
        Bitmap rgba = bitmap.getConfig() == wanted ? bitmap : bitmap.copy(wanted, false);
        if (rgba == null) {
            throw new IllegalArgumentException("Android could not convert the bitmap to ARGB_8888.");
        }
        Plane empty = new Plane(ByteBuffer.allocate(0));
        Frame frame = new Frame(Format.RGBA, rgba.getWidth(), rgba.getHeight(), rotation, empty);
        frame.bitmap = rgba;
        return frame;
    }

    /** Rows of Y, and then rows of V and U by turns, as {@code android.hardware.Camera} gives. */
    @NonNull
    public static Frame nv21(@NonNull byte[] bytes, int width, int height, int rotation) {
        long luma = (long) width * height;
        // Half of an odd side is rounded up, unless the array has exactly the size for rounding down.
        int rounding = bytes.length == luma + 2L * (width / 2) * (height / 2) ? 0 : 1;
        int rowStride = (width + rounding) / 2 * 2;
        if (luma < 0 || bytes.length < luma + Math.max((long) rowStride * ((height + rounding) / 2), 2)) {
            throw new IllegalArgumentException("The array has fewer bytes than a frame of "
                    + width + "x" + height + " needs: only " + bytes.length + ".");
        }
        int v = (int) luma, u = v + 1;
        return new Frame(
                Format.YUV_FULL, width, height, rotation,
                new Plane(ByteBuffer.wrap(bytes)),
                new Plane(ByteBuffer.wrap(bytes, u, bytes.length - u), rowStride, 2),
                new Plane(ByteBuffer.wrap(bytes, v, bytes.length - v), rowStride, 2));
    }

    /** The first column of the image's crop rectangle, or 0 for a frame without one. */
    public int getLeft() {
        return left;
    }

    /** The first row of the image's crop rectangle, or 0 for a frame without one. */
    public int getTop() {
        return top;
    }

    /** The width that is read: that of the crop rectangle, if there is one. */
    public int getWidth() {
        return layout[1];
    }

    public int getHeight() {
        return layout[2];
    }

    public int getRotation() {
        return layout[3];
    }

    static Format formatOfCamera(int imageFormat) {
        if (imageFormat != ImageFormat.YUV_420_888 && imageFormat != PixelFormat.RGBA_8888) {
            throw new IllegalArgumentException(
                    "The image has format " + imageFormat + "; it needs YUV_420_888 or RGBA_8888.");
        }
        return imageFormat == PixelFormat.RGBA_8888 ? Format.RGBA : Format.YUV_FULL;
    }

    static Frame cropped(
            Format format, int width, int height, int rotation, Plane[] planes, Rect crop,
            Runnable checkOpen) {
        // A sample of U and V covers 2x2 pixels, so a YUV frame starts at the next even pixel.
        int odd = planes.length > 1 ? 1 : 0;
        int left = Math.max(crop.left, 0) + odd & ~odd, top = Math.max(crop.top, 0) + odd & ~odd;
        Plane[] parts = new Plane[planes.length];
        for (int number = 0; number < parts.length; number++) {
            int shift = Math.min(number, 1);
            parts[number] = planes[number].from(left >> shift, top >> shift);
        }
        int right = Math.min(crop.right, width), bottom = Math.min(crop.bottom, height);
        Frame frame = new Frame(format, right - left, bottom - top, rotation, parts);
        frame.left = left;
        frame.top = top;
        frame.checkOpen = checkOpen;
        return frame;
    }

    /** Gives the reader a frame whose planes can be read until it returns. */
    void read(Reader reader) {
        if (checkOpen != null) {
            checkOpen.run();
        }
        if (bitmap == null) {
            reader.read(this);
            return;
        }
        LDRNetBitmaps.read(bitmap, rgba -> {
            Plane plane = new Plane(rgba, bitmap.getRowBytes(), 4);
            reader.read(new Frame(Format.RGBA, getWidth(), getHeight(), getRotation(), plane));
        });
    }

    boolean views(Bitmap other) {
        return bitmap == other;
    }

    /** The C library sees only the crop rectangle, while apps see the whole image. */
    Document intoCrop(Document document) {
        return document.moved(-left, -top);
    }

    Document outOfCrop(Document document) {
        return document.moved(left, top);
    }
}
