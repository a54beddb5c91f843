package org.ldrdeploy.ldrnet;

import androidx.annotation.NonNull;
import java.util.Arrays;

/**
 * Follows the document through one video. It smooths the corners, keeps their order, rides over a
 * lost frame, and says when the document {@link Document#isSteady is steady}.
 */
public final class Tracker {
    private final double[] state = new double[LDRNetCore.TRACKER_DOUBLES];

    /**
     * Returns the tracked document. Call it for every frame, also for those without a document.
     *
     * @param timestampNanos when the frame was taken, as {@code Image.getTimestamp} gives it
     */
    @NonNull
    public synchronized Document track(@NonNull Document document, long timestampNanos) {
        float[] values = document.values();
        return document.with(values, LDRNetCore.track(state, timestampNanos / 1e9, values));
    }

    /** Forgets the document, as for a new video. */
    public synchronized void reset() {
        Arrays.fill(state, 0);
    }
}
