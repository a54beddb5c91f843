package org.ldrdeploy.ldrnet;

import android.graphics.Bitmap;
import androidx.annotation.NonNull;
import java.nio.ByteBuffer;

/**
 * Finds the document in camera frames, and cuts it out.
 *
 * <p>Keep one and use it for every frame; there is nothing to close. Calls on one instance take
 * turns, so threads that should work side by side need one each.
 *
 * <p>Every method throws IllegalArgumentException if its frame's size, rotation, strides and
 * buffers do not fit each other.
 */
public final class LDRNet {
    private final ByteBuffer workspace = ByteBuffer.allocateDirect(LDRNetCore.WORKSPACE_BYTES);

    /** The version that the release was given. */
    @NonNull
    public static String getVersion() {
        return LDRNetCore.version();
    }

    /** The instruction set that the model runs with on this processor, such as "dotprod". */
    @NonNull
    public static String getInstructionSet() {
        return LDRNetCore.instructionSet();
    }

    /** Whether the model gives a mask, which {@link #segment} returns. */
    public static boolean isMaskModel() {
        return LDRNetCore.MASK_WIDTH > 0;
    }

    /**
     * Finds the corners, in the pixels of the frame as it was given. They are refined, unless the
     * release was built with {@code --no-refine}.
     */
    @NonNull
    public Document locate(@NonNull Frame frame) {
        return find(frame, LDRNetCore.REFINE_DEFAULT);
    }

    /** @param refine whether to move the model's sides onto the edges that the frame shows */
    @NonNull
    public Document locate(@NonNull Frame frame, boolean refine) {
        return find(frame, refine ? LDRNetCore.REFINE_ON : LDRNetCore.REFINE_OFF);
    }

    /** Refines corners from any source, without running the model. */
    @NonNull
    public synchronized Document refine(@NonNull Frame frame, @NonNull Document document) {
        if (!document.isPresent()) {
            return document;
        }
        float[] values = frame.intoCrop(document).values();
        frame.read(open -> LDRNetCore.refine(open.layout, open.buffers, open.arrays, workspace, values));
        return frame.outOfCrop(document.with(values, document.isSteady()));
    }

    /** Finds a mask model's mask, which lies the same way as the frame as it was given. */
    @NonNull
    public synchronized Mask segment(@NonNull Frame frame) {
        if (!isMaskModel()) {
            throw new UnsupportedOperationException("This model gives corners: call locate().");
        }
        float[] mask = new float[LDRNetCore.MASK_WIDTH * LDRNetCore.MASK_HEIGHT];
        frame.read(open -> LDRNetCore.segment(open.layout, open.buffers, open.arrays, workspace, mask));
        boolean isSideways = frame.getRotation() % 180 != 0;
        return new Mask(isSideways ? LDRNetCore.MASK_HEIGHT : LDRNetCore.MASK_WIDTH, mask);
    }

    /**
     * A width and a height that have the document's true proportions and lose no detail.
     *
     * @param margin the share of the document's width and height to add on each side
     * @throws IllegalArgumentException if there is no document, or its corners are not convex
     */
    @NonNull
    public static int[] rectifiedSize(@NonNull Frame frame, @NonNull Document document, float margin) {
        float[] corners = cornersToCut(frame, document);
        return LDRNetCore.rectifiedSize(corners, frame.getWidth(), frame.getHeight(), margin);
    }

    /** The document, flat and upright, at its {@link #rectifiedSize}. */
    @NonNull
    public Bitmap rectify(@NonNull Frame frame, @NonNull Document document) {
        return rectify(frame, document, 0);
    }

    /** The same with a margin. What lies outside the frame is black. */
    @NonNull
    public Bitmap rectify(@NonNull Frame frame, @NonNull Document document, float margin) {
        int[] size = rectifiedSize(frame, document, margin);
        Bitmap bitmap = Bitmap.createBitmap(size[0], size[1], Bitmap.Config.ARGB_8888);
        rectify(frame, document, margin, bitmap);
        return bitmap;
    }

    /** The same, stretched over a mutable ARGB_8888 bitmap of any size. */
    public void rectify(
            @NonNull Frame frame, @NonNull Document document, float margin, @NonNull Bitmap target) {
        if (!target.isMutable() || target.getConfig() != Bitmap.Config.ARGB_8888 || frame.views(target)) {
            throw new IllegalArgumentException(
                    "The target must be a mutable ARGB_8888 bitmap, and not the frame's own.");
        }
        int width = target.getWidth(), height = target.getHeight(), rowStride = target.getRowBytes();
        LDRNetBitmaps.write(target, rgba -> cut(frame, document, margin, rgba, width, height, rowStride));
    }

    /** The same, as rows of R, G, B and A in a direct buffer, from its position on. */
    public void rectify(
            @NonNull Frame frame, @NonNull Document document, float margin,
            @NonNull ByteBuffer rgba, int width, int height) {
        if (!rgba.isDirect() || rgba.isReadOnly() || rgba.remaining() / 4 < (long) width * height) {
            throw new IllegalArgumentException("The target must be a writable, direct buffer with room for "
                    + width + "x" + height + " pixels of 4 bytes.");
        }
        cut(frame, document, margin, rgba.slice(), width, height, 4 * width);
    }

    private synchronized Document find(Frame frame, int refinement) {
        float[] values = new float[Document.VALUE_COUNT], scores = new float[LDRNetCore.SCORE_COUNT];
        frame.read(open -> LDRNetCore.locate(
                open.layout, open.buffers, open.arrays, workspace, refinement, values, scores));
        return frame.outOfCrop(new Document(values, scores, LDRNetCore.CLASS_HEADS, false));
    }

    private synchronized void cut(
            Frame frame, Document document, float margin, ByteBuffer rgba, int width, int height,
            int rowStride) {
        float[] corners = cornersToCut(frame, document);
        frame.read(open -> LDRNetCore.rectify(
                open.layout, open.buffers, open.arrays, workspace, corners, margin, rgba, width, height,
                rowStride));
    }

    private static float[] cornersToCut(Frame frame, Document document) {
        if (!document.isPresent()) {
            throw new IllegalArgumentException("There is no document to rectify: check isPresent().");
        }
        return frame.intoCrop(document).getCorners();
    }
}
