package org.ldrdeploy.ldrnet;

import android.graphics.Bitmap;
import java.nio.ByteBuffer;

/**
 * Lends out the pixels of ARGB_8888 bitmaps where they lie, through the NDK's libjnigraphics.
 *
 * <p>That takes a small library of its own, so that the model's library still loads on a desktop
 * JVM. Only there, where libjnigraphics does not exist, are the pixels copied.
 */
final class LDRNetBitmaps {
    interface User {
        void use(ByteBuffer rgba);
    }

    private static final boolean CAN_LOCK = load();

    private LDRNetBitmaps() {}

    static void read(Bitmap bitmap, User user) {
        if (CAN_LOCK) {
            lend(bitmap, user);
            return;
        }
        ByteBuffer copy = ByteBuffer.allocateDirect(bitmap.getByteCount());
        bitmap.copyPixelsToBuffer(copy.duplicate());
        user.use(copy);
    }

    static void write(Bitmap bitmap, User user) {
        if (CAN_LOCK) {
            lend(bitmap, user);
            return;
        }
        ByteBuffer pixels = ByteBuffer.allocateDirect(bitmap.getByteCount());
        user.use(pixels);
        bitmap.copyPixelsFromBuffer(pixels);
    }

    private static void lend(Bitmap bitmap, User user) {
        // Android aborts the process if native code asks for the pixels of a recycled bitmap.
        ByteBuffer pixels = bitmap.isRecycled() ? null : lock(bitmap);
        if (pixels == null) {
            throw new IllegalStateException("The bitmap has been recycled, or has no pixels.");
        }
        try {
            user.use(pixels);
        } finally {
            unlock(bitmap);
        }
    }

    private static boolean load() {
        try {
            System.loadLibrary("ldrnet-bitmaps");
            return true;
        } catch (UnsatisfiedLinkError onDesktop) {
            return false;
        }
    }

    private static native ByteBuffer lock(Bitmap bitmap);

    private static native void unlock(Bitmap bitmap);
}
