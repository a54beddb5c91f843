package org.ldrdeploy.ldrnet;

import android.graphics.Bitmap;
import android.graphics.ImageFormat;
import android.graphics.PixelFormat;
import android.media.Image;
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

        public Plane(ByteBuffer buffer, int rowStride, int pixelStride) {
            // Java shows the array behind a read-only buffer to nobody, so that one is copied.
            boolean isHidden = !buffer.isDirect() && !buffer.hasArray();
            this.bytes = isHidden ? copyOf(buffer) : buffer.slice();
            this.rowStride = rowStride;
            this.pixelStride = pixelStride;
        }

        public Plane(ByteBuffer buffer) {
            this(buffer, 0, 0);
        }

        private static ByteBuffer copyOf(ByteBuffer buffer) {
            byte[] copy = new byte[buffer.remaining()];
            buffer.duplicate().get(copy);
            return ByteBuffer.wrap(copy);
        }
    }

    /** Format, width, height and rotation; then each plane's offset, size and two strides. */
    final int[] layout = new int[16];
    final ByteBuffer[] buffers = new ByteBuffer[3];
    final byte[][] arrays = new byte[3][];
    private Image image;

    /** @param planes one for the RGB formats; Y, U and V for the others */
    public Frame(Format format, int width, int height, int rotation, Plane... planes) {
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

    /** A whole YUV_420_888 or RGBA_8888 image from a camera. Close it after it has been used. */
    public static Frame of(Image image, int rotation) {
        boolean isRgba = image.getFormat() == PixelFormat.RGBA_8888;
        return of(image, rotation, isRgba ? Format.RGBA : Format.YUV_FULL);
    }

    /** The same, for an image whose colours are not a camera's, as from a video decoder. */
    public static Frame of(Image image, int rotation, Format format) {
        int given = image.getFormat();
        if (given != ImageFormat.YUV_420_888 && given != PixelFormat.RGBA_8888) {
            throw new IllegalArgumentException(
                    "The image has format " + given + "; it needs YUV_420_888 or RGBA_8888.");
        }
        Image.Plane[] sources = image.getPlanes();
        Plane[] planes = new Plane[sources.length];
        for (int number = 0; number < planes.length; number++) {
            Image.Plane source = sources[number];
            ByteBuffer bytes = source.getBuffer().duplicate();
            ((Buffer) bytes).rewind(); // Another reader may have moved the position.
            planes[number] = new Plane(bytes, source.getRowStride(), source.getPixelStride());
        }
        Frame frame = new Frame(format, image.getWidth(), image.getHeight(), rotation, planes);
        frame.image = image;
        return frame;
    }

    /** A copy of a bitmap's pixels. */
    public static Frame of(Bitmap bitmap, int rotation) {
        Bitmap.Config wanted = Bitmap.Config.ARGB_8888;
        Bitmap rgba = bitmap.getConfig() == wanted ? bitmap : bitmap.copy(wanted, false);
        byte[] bytes = new byte[rgba.getByteCount()];
        rgba.copyPixelsToBuffer(ByteBuffer.wrap(bytes));
        Plane plane = new Plane(ByteBuffer.wrap(bytes), rgba.getRowBytes(), 4);
        return new Frame(Format.RGBA, rgba.getWidth(), rgba.getHeight(), rotation, plane);
    }

    /** Rows of Y, and then rows of V and U by turns, as {@code android.hardware.Camera} gives. */
    public static Frame nv21(byte[] bytes, int width, int height, int rotation) {
        long luma = (long) width * height;
        if (luma < 0 || luma >= bytes.length) {
            throw new IllegalArgumentException(
                    bytes.length + " bytes do not hold a frame of " + width + "x" + height + ".");
        }
        int v = (int) luma, u = v + 1;
        return new Frame(
                Format.YUV_FULL, width, height, rotation,
                new Plane(ByteBuffer.wrap(bytes)),
                new Plane(ByteBuffer.wrap(bytes, u, bytes.length - u), 0, 2),
                new Plane(ByteBuffer.wrap(bytes, v, bytes.length - v), 0, 2));
    }

    public int getWidth() {
        return layout[1];
    }

    public int getHeight() {
        return layout[2];
    }

    public int getRotation() {
        return layout[3];
    }

    /** A closed image's memory is gone, and asking it anything throws IllegalStateException. */
    void checkOpen() {
        if (image != null) {
            image.getFormat();
        }
    }
}
