package android.graphics;

/** A stand-in with the numbers of Android's. */
public class PixelFormat {
    public static final int RGBA_8888 = 1;
}
