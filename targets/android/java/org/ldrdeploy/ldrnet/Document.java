package org.ldrdeploy.ldrnet;

import java.util.Arrays;

/** One frame's result. Where {@link #isPresent} is false, the corners mean nothing. */
public final class Document {
    private static final int TL = 0, BL = 2, BR = 4, TR = 6;

    private final float[] corners, scores;
    private final float[][] heads;

    /** @param classHeads the widths of the heads whose logits {@code scores} joins */
    public Document(float[] corners, float[] scores, int[] classHeads) {
        this.corners = quadrilateral(corners).clone();
        this.scores = scores.clone();
        this.heads = new float[classHeads.length][];
        int start = 0;
        for (int head = 0; head < heads.length; start += classHeads[head++]) {
            float[] logits = Arrays.copyOfRange(scores, start, start + classHeads[head]);
            heads[head] = logits.length == 1 ? new float[] {0, logits[0]} : logits;
        }
        if (start != scores.length) {
            throw new IllegalArgumentException(
                    "The heads take " + start + " scores, not " + scores.length + ".");
        }
    }

    /**
     * x and y of the document's own top-left, bottom-left, bottom-right and top-right, in the
     * frame's pixels and possibly outside it: the form that {@code Matrix.mapPoints} takes.
     */
    public float[] getCorners() {
        return corners.clone();
    }

    /** The logits of every class head, end to end. */
    public float[] getScores() {
        return scores.clone();
    }

    public boolean isPresent() {
        return getClassIndex() != 0;
    }

    /** The first head's choice: 0 is "no document". It is 1 for a model without class heads. */
    public int getClassIndex() {
        return heads.length == 0 ? 1 : best(heads[0]);
    }

    /** Each head's choice. */
    public int[] getClasses() {
        int[] classes = new int[heads.length];
        for (int head = 0; head < heads.length; head++) {
            classes[head] = best(heads[head]);
        }
        return classes;
    }

    /** The probability that there is a document, of whichever class. */
    public double getConfidence() {
        if (heads.length == 0) {
            return 1;
        }
        float[] logits = heads[0];
        double top = logits[best(logits)], present = 0;
        for (int number = 1; number < logits.length; number++) {
            present += Math.exp(logits[number] - top);
        }
        return present / (present + Math.exp(logits[0] - top));
    }

    /** How far the document is turned clockwise in the frame, in degrees from 0 up to 360. */
    public double getAngle() {
        double cosine = dx(TL, TR) + dx(BL, BR) + dy(TL, BL) + dy(TR, BR);
        double sine = dy(TL, TR) + dy(BL, BR) - dx(TL, BL) - dx(TR, BR);
        return (Math.toDegrees(Math.atan2(sine, cosine)) + 360) % 360;
    }

    /** {@link #getAngle} to the nearest of 0, 90, 180 and 270. */
    public int getOrientation() {
        return (int) ((getAngle() + 45) / 90) % 4 * 90;
    }

    /** The longer of the top and bottom edges, so that rectifying loses no detail. */
    public int getRectifiedWidth() {
        return Math.max(length(TL, TR), length(BL, BR));
    }

    /** The longer of the left and right edges. */
    public int getRectifiedHeight() {
        return Math.max(length(TL, BL), length(TR, BR));
    }

    /** The sum of the squared distances to a guide's corners, given as {@link #getCorners} are. */
    public double distanceTo(float[] guide) {
        quadrilateral(guide);
        double sum = 0;
        for (int number = 0; number < 8; number++) {
            sum += Math.pow((double) corners[number] - guide[number], 2);
        }
        return sum;
    }

    /** {@link #homography(int, int)} onto the rectified width and height. */
    public float[] homography() {
        return homography(getRectifiedWidth(), getRectifiedHeight());
    }

    /**
     * The 3x3 matrix from the frame to an upright image of this size, row by row as
     * {@code Matrix.setValues} takes it. Null if the corners are not convex, as those of no flat
     * document could be.
     */
    public float[] homography(int width, int height) {
        if (!isConvex()) {
            return null;
        }
        // In a unit square, x is 0 on the left side, y on the top, and x + y - w on the diagonal
        // from top-right to bottom-left. All three are 1 at the bottom-right.
        double[] left = line(TL, BL), top = line(TL, TR), diagonal = line(TR, BL);
        double depthAtTl = -at(diagonal, TL) / at(diagonal, BR);
        float[] matrix = new float[9];
        for (int column = 0; column < 3; column++) {
            double x = left[column] / at(left, BR), y = top[column] / at(top, BR);
            matrix[column] = (float) (width * x / depthAtTl);
            matrix[3 + column] = (float) (height * y / depthAtTl);
            matrix[6 + column] = (float) ((x + y - diagonal[column] / at(diagonal, BR)) / depthAtTl);
        }
        return matrix;
    }

    @Override
    public String toString() {
        return isPresent() ? "Document at " + Arrays.toString(corners) : "No document";
    }

    private boolean isConvex() {
        double bends = 0;
        for (int corner = 0; corner < 8; corner += 2) {
            bends += Math.signum(at(line(corner, (corner + 2) % 8), (corner + 4) % 8));
        }
        return Math.abs(bends) == 4;
    }

    private double dx(int from, int to) {
        return (double) corners[to] - corners[from];
    }

    private double dy(int from, int to) {
        return dx(from + 1, to + 1);
    }

    private int length(int from, int to) {
        return Math.max(1, (int) (Math.hypot(dx(from, to), dy(from, to)) + 0.5));
    }

    /** (a, b, c), for which a * x + b * y + c is 0 through two corners. */
    private double[] line(int from, int to) {
        double a = dy(from, to), b = -dx(from, to);
        return new double[] {a, b, -(a * corners[from] + b * corners[from + 1])};
    }

    private double at(double[] line, int corner) {
        return line[0] * corners[corner] + line[1] * corners[corner + 1] + line[2];
    }

    private static int best(float[] logits) {
        int best = 0;
        for (int number = 1; number < logits.length; number++) {
            best = logits[number] > logits[best] ? number : best;
        }
        return best;
    }

    private static float[] quadrilateral(float[] corners) {
        if (corners.length != 8) {
            throw new IllegalArgumentException(
                    "Four corners take 8 coordinates, not " + corners.length + ".");
        }
        return corners;
    }
}
