package org.ldrdeploy.ldrnet;

import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * Finds the document in camera frames.
 *
 * <p>Keep one and use it for every frame; there is nothing to close. Calls on one instance take
 * turns, so threads that should work side by side need one each.
 */
public final class LDRNet {
    static {
        System.loadLibrary("ldrnet");
    }

    private static final int[] FACTS = describe();
    private static final int WORKSPACE_BYTES = FACTS[0], OUTPUT_COUNT = FACTS[1];
    private static final int MASK_WIDTH = FACTS[2], MASK_HEIGHT = FACTS[3];
    private static final int[] CLASS_HEADS = Arrays.copyOfRange(FACTS, 4, FACTS.length);

    private final ByteBuffer workspace = ByteBuffer.allocateDirect(WORKSPACE_BYTES);

    /** The version that the release was given. */
    public static native String getVersion();

    /** The instruction set that the model runs with on this processor, such as "dotprod". */
    public static native String getInstructionSet();

    /** Whether the model gives a mask, through {@link #segment}, in place of corners. */
    public static boolean isMaskModel() {
        return MASK_WIDTH > 0;
    }

    /**
     * Finds the corners, in the pixels of the frame as it was given.
     *
     * @throws IllegalArgumentException if the frame's size, rotation, strides and buffers do not fit
     */
    public Document locate(Frame frame) {
        if (isMaskModel()) {
            throw new UnsupportedOperationException("This model gives a mask: call segment().");
        }
        float[] outputs = run(frame);
        float[] scores = Arrays.copyOfRange(outputs, 8, outputs.length);
        return new Document(Arrays.copyOf(outputs, 8), scores, CLASS_HEADS);
    }

    /**
     * Finds the mask, which lies the same way as the frame as it was given.
     *
     * @throws IllegalArgumentException as {@link #locate} does
     */
    public Mask segment(Frame frame) {
        if (!isMaskModel()) {
            throw new UnsupportedOperationException("This model gives corners: call locate().");
        }
        return new Mask(frame.getRotation() % 180 == 0 ? MASK_WIDTH : MASK_HEIGHT, run(frame));
    }

    private synchronized float[] run(Frame frame) {
        frame.checkOpen();
        float[] outputs = new float[OUTPUT_COUNT];
        runFrame(frame.layout, frame.buffers, frame.arrays, outputs, workspace);
        return outputs;
    }

    private static native int[] describe();

    private static native void runFrame(
            int[] layout, ByteBuffer[] buffers, byte[][] arrays, float[] outputs, ByteBuffer workspace);
}
