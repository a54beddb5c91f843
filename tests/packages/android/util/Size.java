package android.util;

/** A stand-in with the signature of Android's. */
public final class Size {
    public Size(int width, int height) {}
}
