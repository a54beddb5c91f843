package android.media;

import android.graphics.Rect;
import java.nio.ByteBuffer;

/** A stand-in with the signatures of Android's. */
public abstract class Image implements AutoCloseable {
    public abstract static class Plane {
        public abstract ByteBuffer getBuffer();

        public abstract int getRowStride();

        public abstract int getPixelStride();
    }

    public abstract int getFormat();

    public abstract int getWidth();

    public abstract int getHeight();

    public Rect getCropRect() { return new Rect(0, 0, getWidth(), getHeight()); }

    public abstract Plane[] getPlanes();

    @Override
    public abstract void close();
}
