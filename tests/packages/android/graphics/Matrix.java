package android.graphics;

import java.awt.geom.AffineTransform;
import java.awt.geom.NoninvertibleTransformException;

/** A stand-in with the signatures of Android's. */
public class Matrix {
    /** For tests. */
    public AffineTransform transform = new AffineTransform();

    public Matrix() {}

    public Matrix(Matrix source) { transform.setTransform(source.transform); }

    public boolean invert(Matrix inverse) {
        try {
            inverse.transform = transform.createInverse();
            return true;
        } catch (NoninvertibleTransformException error) {
            return false;
        }
    }

    public void mapPoints(float[] points) { transform.transform(points, 0, points, 0, points.length / 2); }
}
