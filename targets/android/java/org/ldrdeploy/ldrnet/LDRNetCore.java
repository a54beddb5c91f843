package org.ldrdeploy.ldrnet;

import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * The functions of the C library, which ldrnet.h describes. A frame is passed as the three arrays
 * of {@link Frame}, and a document as the values of {@link Document}.
 */
final class LDRNetCore {
    static {
        System.loadLibrary("ldrnet");
    }

    static final int REFINE_DEFAULT = 0, REFINE_ON = 1, REFINE_OFF = 2;

    private static final int[] FACTS = describe();
    static final int WORKSPACE_BYTES = FACTS[0], TRACKER_DOUBLES = FACTS[1], SCORE_COUNT = FACTS[2];
    static final int MASK_WIDTH = FACTS[3], MASK_HEIGHT = FACTS[4];
    static final int[] CLASS_HEADS = Arrays.copyOfRange(FACTS, 5, FACTS.length);

    private LDRNetCore() {}

    private static native int[] describe();

    static native String version();

    static native String instructionSet();

    static native void locate(
            int[] layout, ByteBuffer[] buffers, byte[][] arrays, ByteBuffer workspace,
            int refinement, float[] document, float[] scores);

    static native void segment(
            int[] layout, ByteBuffer[] buffers, byte[][] arrays, ByteBuffer workspace, float[] mask);

    static native void refine(
            int[] layout, ByteBuffer[] buffers, byte[][] arrays, ByteBuffer workspace,
            float[] document);

    static native void rectify(
            int[] layout, ByteBuffer[] buffers, byte[][] arrays, ByteBuffer workspace,
            float[] corners, float margin, ByteBuffer rgba, int width, int height, int rowStride);

    static native int[] rectifiedSize(float[] corners, int frameWidth, int frameHeight, float margin);

    /** Returns whether the document is steady. */
    static native boolean track(double[] state, double seconds, float[] document);

    static native double angle(float[] corners);

    static native int orientation(float[] corners);

    static native double distance(float[] corners, float[] guide);

    static native int[] outlineSize(float[] corners);

    /** Returns null if the corners are not convex. */
    static native float[] homography(float[] corners, int width, int height);

    static native int bestClass(float[] logits);

    static native double confidence(float[] logits);
}
