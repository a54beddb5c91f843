package androidx.camera.core;

import android.graphics.Matrix;

/** A stand-in with the signatures of CameraX's. */
public interface ImageInfo {
    long getTimestamp();

    int getRotationDegrees();

    Matrix getSensorToBufferTransformMatrix();
}
