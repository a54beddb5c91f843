package org.ldrdeploy.ldrnet;

import androidx.annotation.NonNull;

/** The probability of "document" for each cell of a grid that is stretched over the frame. */
public final class Mask {
    private final int width;
    private final float[] probabilities;

    Mask(int width, float[] probabilities) {
        this.width = width;
        this.probabilities = probabilities;
    }

    public int getWidth() {
        return width;
    }

    public int getHeight() {
        return probabilities.length / width;
    }

    public float get(int x, int y) {
        if (x < 0 || x >= width || y < 0 || y >= getHeight()) {
            throw new IndexOutOfBoundsException(
                    "(" + x + ", " + y + ") is outside a mask of " + width + "x" + getHeight() + ".");
        }
        return probabilities[y * width + x];
    }

    /** A copy of them all, row by row. */
    @NonNull
    public float[] getProbabilities() {
        return probabilities.clone();
    }
}
