/* The arithmetic that the core needs in place of a C library, and what differs between compilers.
 * Every function here gives the same bits on every processor. */

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#endif

#ifdef __GNUC__
#define ALIGNED __attribute__((aligned(LDRNET_ALIGNMENT)))
#define PREFETCH_TO_SECOND_LEVEL(address) __builtin_prefetch(address, 0, 2)
static inline double square_root(double value) { return __builtin_sqrt(value); }
#else
#include <math.h>
#define ALIGNED __declspec(align(LDRNET_ALIGNMENT))
#define PREFETCH_TO_SECOND_LEVEL(address) (void)(address)
static inline double square_root(double value) { return sqrt(value); }
#endif

static inline int least(int first, int second) { return first < second ? first : second; }
static inline int greatest(int first, int second) { return first > second ? first : second; }
static inline double smaller(double first, double second) { return first < second ? first : second; }
static inline double larger(double first, double second) { return first > second ? first : second; }
static inline double magnitude(double value) { return value < 0 ? -value : value; }
static inline double length_of(double x, double y) { return square_root(x * x + y * y); }
static inline int is_finite(double value) { return value - value == 0; }

/* Divides whole numbers in doubles, which hold them exactly, since armv7 cannot divide integers. */
static inline int quotient(double dividend, double divisor) { return (int)(dividend / divisor); }

/* e to the `power`, which must not be positive: a Taylor series for a 1024th of it, squared. */
static inline double exponential(double power) {
    if (power < -700) return 0;
    double result = 1;
    for (int term = 16; term > 0; term--) result = 1 + result * power / (1024 * term);
    for (int squaring = 0; squaring < 10; squaring++) result *= result;
    return result;
}

/* The direction of (x, y), in degrees from 0 up to 360. */
static inline double direction_of(double x, double y) {
    const double across = magnitude(x), down = magnitude(y);
    if (across + down == 0) return 0;
    /* Halving the angle twice makes the series of the arctangent converge quickly. */
    double slope = across > down ? down / across : across / down, series = 0;
    for (int halving = 0; halving < 2; halving++) slope /= 1 + length_of(1, slope);
    for (int odd = 23; odd > 0; odd -= 2) series = 1.0 / odd - slope * slope * series;
    double degrees = across == down ? 45 : 4 * slope * series * 57.29577951308232;
    if (down > across) degrees = 90 - degrees;
    if (x < 0) degrees = 180 - degrees;
    if (y < 0) degrees = 360 - degrees;
    return degrees == 360 ? 0 : degrees;
}
