package android.graphics;

import java.nio.Buffer;
import java.nio.ByteBuffer;

/** A stand-in with the signatures of Android's. As there, the pixels are outside the Java heap. */
public final class Bitmap {
    public enum Config { ARGB_8888, HARDWARE }

    /** These are for tests and for jnigraphics.c. */
    public final ByteBuffer rgba;
    public int locks, timesLocked;

    private final int width, height;
    private final Config config;
    private boolean isMutable, isRecycled;

    /** For tests. */
    public Bitmap(ByteBuffer rgba, int width, int height, Config config) {
        this.rgba = rgba;
        this.width = width;
        this.height = height;
        this.config = config;
    }

    /** Its rows are padded, as Android allows. */
    public static Bitmap createBitmap(int width, int height, Config config) {
        Bitmap bitmap = new Bitmap(ByteBuffer.allocateDirect(4 * (width + 3) * height), width, height, config);
        bitmap.isMutable = true;
        return bitmap;
    }

    public Config getConfig() { return config; }

    public int getWidth() { return width; }

    public int getHeight() { return height; }

    public int getRowBytes() { return rgba.capacity() / height; }

    public int getByteCount() { return rgba.capacity(); }

    public boolean isMutable() { return isMutable; }

    public boolean isRecycled() { return isRecycled; }

    public void recycle() { isRecycled = true; }

    public Bitmap copy(Config config, boolean isMutable) {
        return new Bitmap(rgba, width, height, config);
    }

    public void copyPixelsToBuffer(Buffer buffer) {
        if (config == Config.HARDWARE || isRecycled) {
            throw new IllegalStateException("no pixel access to HARDWARE or recycled bitmaps");
        }
        ((ByteBuffer) buffer).put(rgba.duplicate());
    }

    public void copyPixelsFromBuffer(Buffer buffer) {
        rgba.duplicate().put((ByteBuffer) buffer);
    }
}
