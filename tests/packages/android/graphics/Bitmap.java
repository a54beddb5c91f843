package android.graphics;

import java.nio.Buffer;
import java.nio.ByteBuffer;

/** A stand-in with the signatures of Android's, and a constructor for tests. */
public final class Bitmap {
    public enum Config { ARGB_8888, HARDWARE }

    private final byte[] rgba;
    private final int width, height;
    private final Config config;

    public Bitmap(byte[] rgba, int width, int height, Config config) {
        this.rgba = rgba;
        this.width = width;
        this.height = height;
        this.config = config;
    }

    public Config getConfig() { return config; }

    public int getWidth() { return width; }

    public int getHeight() { return height; }

    public int getRowBytes() { return rgba.length / height; }

    public int getByteCount() { return rgba.length; }

    public Bitmap copy(Config config, boolean isMutable) {
        return new Bitmap(rgba, width, height, config);
    }

    public void copyPixelsToBuffer(Buffer buffer) {
        if (config == Config.HARDWARE) {
            throw new IllegalStateException("pixel access is not supported on HARDWARE bitmaps");
        }
        ((ByteBuffer) buffer).put(rgba);
    }
}
