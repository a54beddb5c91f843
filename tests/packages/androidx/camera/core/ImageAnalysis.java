package androidx.camera.core;

import android.graphics.Matrix;
import android.util.Size;

/** A stand-in with the signatures of CameraX's. */
public final class ImageAnalysis {
    public interface Analyzer {
        void analyze(ImageProxy image);

        default Size getDefaultTargetResolution() { return null; }

        default int getTargetCoordinateSystem() { return 0; }

        default void updateTransform(Matrix matrix) {}
    }

    public void setAnalyzer(java.util.concurrent.Executor executor, Analyzer analyzer) {}
}
