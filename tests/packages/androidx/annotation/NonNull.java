package androidx.annotation;

/** A stand-in for AndroidX's. It is kept in class files, where Kotlin reads it. */
public @interface NonNull {}
