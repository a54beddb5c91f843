package android.graphics;

/** A stand-in with the numbers of Android's. */
public class ImageFormat {
    public static final int YUV_420_888 = 0x23, JPEG = 0x100;
}
