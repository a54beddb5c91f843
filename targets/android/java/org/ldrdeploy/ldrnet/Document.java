package org.ldrdeploy.ldrnet;

import androidx.annotation.NonNull;
import androidx.annotation.Nullable;
import java.util.Arrays;

/** One frame's result. Where {@link #isPresent} is false, the corners mean nothing. */
public final class Document {
    /** Where the fields of the C library's document lie in {@link #values}, after the corners. */
    private static final int CERTAINTY = 8, CONFIDENCE = 12, PRESENT = 13, CLASS_INDEX = 14;
    static final int VALUE_COUNT = 15;

    private final float[] values, scores;
    private final int[] classHeads;
    private final boolean isSteady;

    /**
     * A document from corners of your own, such as those that the user has adjusted.
     *
     * @param corners as {@link #getCorners} gives them
     */
    public Document(@NonNull float[] corners) {
        this(corners, new float[0], new int[0]);
    }

    /** @param classHeads the widths of the heads whose logits {@code scores} joins */
    public Document(@NonNull float[] corners, @NonNull float[] scores, @NonNull int[] classHeads) {
        this(Arrays.copyOf(quadrilateral(corners), VALUE_COUNT), scores.clone(), classHeads.clone(), false);
        int count = Arrays.stream(classHeads).sum();
        if (count != scores.length) {
            throw new IllegalArgumentException(
                    "The heads take " + count + " scores, not " + scores.length + ".");
        }
        float[] firstHead = Arrays.copyOf(scores, classHeads.length == 0 ? 0 : classHeads[0]);
        values[CONFIDENCE] = (float) LDRNetCore.confidence(firstHead);
        values[CLASS_INDEX] = LDRNetCore.bestClass(firstHead);
        values[PRESENT] = values[CLASS_INDEX] == 0 ? 0 : 1;
    }

    Document(float[] values, float[] scores, int[] classHeads, boolean isSteady) {
        this.values = values;
        this.scores = scores;
        this.classHeads = classHeads;
        this.isSteady = isSteady;
    }

    /**
     * x and y of the document's own top-left, bottom-left, bottom-right and top-right, in the
     * frame's pixels and possibly outside it: the form that {@code Matrix.mapPoints} takes.
     */
    @NonNull
    public float[] getCorners() {
        return Arrays.copyOf(values, CERTAINTY);
    }

    /**
     * How sure refinement is of the left, bottom, right and top side, from 0 to 1. It is 0 where
     * the model's side was kept.
     */
    @NonNull
    public float[] getCertainty() {
        return Arrays.copyOfRange(values, CERTAINTY, CONFIDENCE);
    }

    /** The logits of every class head, end to end. */
    @NonNull
    public float[] getScores() {
        return scores.clone();
    }

    public boolean isPresent() {
        return values[PRESENT] != 0;
    }

    /** Whether a {@link Tracker} finds that it is time to capture. Without one, it is false. */
    public boolean isSteady() {
        return isSteady;
    }

    /** The first head's choice: 0 is "no document". Without class heads, a document has class 1. */
    public int getClassIndex() {
        return (int) values[CLASS_INDEX];
    }

    /** Each head's choice. */
    @NonNull
    public int[] getClasses() {
        int[] classes = new int[classHeads.length];
        for (int head = 0, start = 0; head < classes.length; start += classHeads[head++]) {
            float[] logits = Arrays.copyOfRange(scores, start, start + classHeads[head]);
            classes[head] = LDRNetCore.bestClass(logits);
        }
        return classes;
    }

    /** The probability that there is a document, of whichever class. */
    public double getConfidence() {
        return values[CONFIDENCE];
    }

    /** How far the document is turned clockwise in the frame, in degrees from 0 up to 360. */
    public double getAngle() {
        return LDRNetCore.angle(getCorners());
    }

    /** {@link #getAngle} to the nearest of 0, 90, 180 and 270. */
    public int getOrientation() {
        return LDRNetCore.orientation(getCorners());
    }

    /**
     * The longer of the top and bottom edges. {@link LDRNet#rectifiedSize} also allows for
     * perspective.
     */
    public int getRectifiedWidth() {
        return LDRNetCore.outlineSize(getCorners())[0];
    }

    /** The longer of the left and right edges. */
    public int getRectifiedHeight() {
        return LDRNetCore.outlineSize(getCorners())[1];
    }

    /** The sum of the squared distances to a guide's corners, given as {@link #getCorners} are. */
    public double distanceTo(@NonNull float[] guide) {
        return LDRNetCore.distance(getCorners(), quadrilateral(guide));
    }

    /** {@link #homography(int, int)} onto the rectified width and height. */
    @Nullable
    public float[] homography() {
        return homography(getRectifiedWidth(), getRectifiedHeight());
    }

    /**
     * The 3x3 matrix from the frame to an upright image of this size, row by row as
     * {@code Matrix.setValues} takes it. Null if the corners are not convex, as those of no flat
     * document could be.
     */
    @Nullable
    public float[] homography(int width, int height) {
        return LDRNetCore.homography(getCorners(), width, height);
    }

    @NonNull
    @Override
    public String toString() {
        return isPresent() ? "Document at " + Arrays.toString(getCorners()) : "No document";
    }

    /** A copy, for the C library to change. */
    float[] values() {
        return values.clone();
    }

    Document with(float[] changed, boolean steady) {
        return new Document(changed, scores, classHeads, steady);
    }

    Document moved(int right, int down) {
        float[] moved = values();
        for (int at = 0; at < CERTAINTY; at += 2) {
            moved[at] += right;
            moved[at + 1] += down;
        }
        return with(moved, isSteady);
    }

    private static float[] quadrilateral(float[] corners) {
        if (corners.length != 8) {
            throw new IllegalArgumentException(
                    "Four corners take 8 coordinates, not " + corners.length + ".");
        }
        return corners;
    }
}
