package androidx.camera.core;

import android.graphics.Rect;
import java.nio.ByteBuffer;

/** A stand-in with the signatures of CameraX's. It lacks getImage, which must not be used. */
public interface ImageProxy extends AutoCloseable {
    interface PlaneProxy {
        int getRowStride();

        int getPixelStride();

        ByteBuffer getBuffer();
    }

    int getFormat();

    int getWidth();

    int getHeight();

    Rect getCropRect();

    PlaneProxy[] getPlanes();

    ImageInfo getImageInfo();

    @Override
    void close();
}
