package org.ldrdeploy.ldrnet;

import android.graphics.Bitmap;
import android.graphics.Matrix;
import android.graphics.Rect;
import android.util.Size;
import androidx.annotation.NonNull;
import androidx.annotation.Nullable;
import androidx.camera.core.ImageAnalysis;
import androidx.camera.core.ImageProxy;
import java.util.Arrays;

/**
 * A CameraX analyzer that locates and tracks the document in every frame.
 *
 * <p>This is the only class that needs CameraX, which the app itself depends on.
 */
public final class DocumentAnalyzer implements ImageAnalysis.Analyzer {
    public interface Listener {
        /** Called for every frame, on the analyzer's executor. The image is closed afterwards. */
        void onResult(@NonNull Result result);
    }

    /** What one frame showed. */
    public final class Result {
        private final Frame frame;
        private final Document document;
        private final float[] viewCorners;

        Result(Frame frame, Document document, float[] viewCorners) {
            this.frame = frame;
            this.document = document;
            this.viewCorners = viewCorners;
        }

        /** The tracked document, in the pixels of the camera's whole image. */
        @NonNull
        public Document getDocument() {
            return document;
        }

        /**
         * The corners in the pixels of the PreviewView. Null if there is no document, or if
         * {@link #updateTransform} has not been given a matrix.
         */
        @Nullable
        public float[] getViewCorners() {
            return viewCorners == null ? null : viewCorners.clone();
        }

        /** Its pixels can be read only until the listener returns. */
        @NonNull
        public Frame getFrame() {
            return frame;
        }

        /** {@link LDRNet#rectify(Frame, Document)}. Call it before the listener returns. */
        @NonNull
        public Bitmap rectify() {
            return rectify(0);
        }

        /** The same with a margin, as a share of the document's width and height. */
        @NonNull
        public Bitmap rectify(float margin) {
            return locator.rectify(frame, document, margin);
        }
    }

    /** ImageAnalysis.COORDINATE_SYSTEM_VIEW_REFERENCED, which older versions keep elsewhere. */
    private static final int VIEW_REFERENCED = 1;

    private final LDRNet locator = new LDRNet();
    private final Tracker tracker = new Tracker();
    private final Listener listener;
    private volatile Boolean refine;
    private volatile Matrix sensorToView;
    private int[] lastShape;

    public DocumentAnalyzer(@NonNull Listener listener) {
        this.listener = listener;
    }

    /** Turns refinement on or off from the next frame on, whatever the release's default is. */
    public void setRefine(boolean refine) {
        this.refine = refine;
    }

    /**
     * The crop rectangle of a YUV_420_888, NV21 or RGBA_8888 image, with its rotation.
     *
     * <p>It reads the proxy's own planes: {@code getImage()} can be the camera's image from before
     * CameraX turned it. Close the proxy after the frame has been used.
     */
    @NonNull
    public static Frame frameOf(@NonNull ImageProxy proxy) {
        Frame.Format format = Frame.formatOfCamera(proxy.getFormat());
        ImageProxy.PlaneProxy[] sources = proxy.getPlanes();
        Frame.Plane[] planes = new Frame.Plane[sources.length];
        for (int number = 0; number < planes.length; number++) {
            ImageProxy.PlaneProxy source = sources[number];
            planes[number] = Frame.Plane.whole(
                    source.getBuffer(), source.getRowStride(), source.getPixelStride());
        }
        Rect crop = proxy.getCropRect();
        int rotation = proxy.getImageInfo().getRotationDegrees();
        return Frame.cropped(
                format, proxy.getWidth(), proxy.getHeight(), rotation, planes, crop, proxy::getFormat);
    }

    @Override
    public void analyze(@NonNull ImageProxy proxy) {
        try {
            Frame frame = frameOf(proxy);
            Document document = follow(frame, proxy.getImageInfo().getTimestamp());
            listener.onResult(new Result(frame, document, inView(document, proxy)));
        } finally {
            proxy.close();
        }
    }

    /** CameraX would otherwise choose 640x480, which is too small to read a page from. */
    @NonNull
    @Override
    public Size getDefaultTargetResolution() {
        return new Size(1440, 1080);
    }

    /** Asks a CameraController to call {@link #updateTransform}. */
    @Override
    public int getTargetCoordinateSystem() {
        return VIEW_REFERENCED;
    }

    /** Without a CameraController, pass {@code PreviewView.getSensorToViewTransform()} yourself. */
    @Override
    public void updateTransform(@Nullable Matrix sensorToView) {
        this.sensorToView = sensorToView == null ? null : new Matrix(sensorToView);
    }

    private synchronized Document follow(Frame frame, long timestampNanos) {
        int[] shape = {frame.getLeft(), frame.getTop(), frame.getWidth(), frame.getHeight()};
        if (!Arrays.equals(shape, lastShape)) {
            tracker.reset(); // Earlier corners are in the pixels of another kind of image.
            lastShape = shape;
        }
        Boolean choice = refine;
        Document found = choice == null ? locator.locate(frame) : locator.locate(frame, choice);
        return tracker.track(found, timestampNanos);
    }

    private float[] inView(Document document, ImageProxy proxy) {
        Matrix toView = sensorToView, toSensor = new Matrix();
        if (toView == null || !document.isPresent()
                || !proxy.getImageInfo().getSensorToBufferTransformMatrix().invert(toSensor)) {
            return null;
        }
        float[] corners = document.getCorners();
        toSensor.mapPoints(corners);
        toView.mapPoints(corners);
        return corners;
    }
}
