/* The vector operations that not every compiler can express, or can find the instructions for. */

/* The lanes at these places of two vectors laid end to end. A place of -1 gives any value. */
#if defined(__clang__) || __GNUC__ >= 12
#define VECTOR_SHUFFLE(type, first, second, ...) __builtin_shufflevector(first, second, __VA_ARGS__)
#else
#define VECTOR_SHUFFLE(type, first, second, ...)                                           \
    __extension__({                                                                        \
        const int places[] = {__VA_ARGS__}, lanes = sizeof first / sizeof first[0];        \
        type picked = {0};                                                                 \
        _Pragma("GCC unroll 64") for (size_t at = 0; at < sizeof places / sizeof(int); at++) \
            picked[at] = (places[at] & lanes ? second : first)[places[at] & (lanes - 1)];  \
        picked;                                                                            \
    })
#endif

/* (values * multipliers + 2^14) >> 15 */
static inline i16x8 vector_scale16(i16x8 values, i16x8 multipliers) {
#ifdef __aarch64__
    return (i16x8)vqrdmulhq_s16((int16x8_t)values, (int16x8_t)multipliers);
#elif defined(__x86_64__)
    return __builtin_ia32_pmulhrsw128(values, multipliers);
#else
    typedef int32_t wide __attribute__((vector_size(32)));
    const wide products = __builtin_convertvector(values, wide) * __builtin_convertvector(multipliers, wide);
    return __builtin_convertvector((products + (1 << 14)) >> 15, i16x8);
#endif
}

/* The bytes at `offsets` in a table of 64. An offset beyond the table gives any value. */
static inline u8x16 vector_look_up(u8x16 first, u8x16 second, u8x16 third, u8x16 fourth, u8x16 offsets) {
#ifdef __aarch64__
    const uint8x16x4_t table = {{(uint8x16_t)first, (uint8x16_t)second, (uint8x16_t)third, (uint8x16_t)fourth}};
    return (u8x16)vqtbl4q_u8(table, (uint8x16_t)offsets);
#elif defined(__x86_64__)
    /* pshufb picks from 16 bytes, and gives 0 for offsets of 0x80 and above. */
    typedef char bytes __attribute__((vector_size(16)));
    return (u8x16)(__builtin_ia32_pshufb128((bytes)first, (bytes)(offsets + 0x70)) |
                   __builtin_ia32_pshufb128((bytes)second, (bytes)((offsets ^ 16) + 0x70)) |
                   __builtin_ia32_pshufb128((bytes)third, (bytes)((offsets ^ 32) + 0x70)) |
                   __builtin_ia32_pshufb128((bytes)fourth, (bytes)((offsets ^ 48) + 0x70)));
#else
    const u8x16 table[4] = {first, second, third, fourth};
    u8x16 picked = offsets & 63;
    for (int lane = 0; lane < 16; lane++) picked[lane] = ((const uint8_t *)table)[picked[lane]];
    return picked;
#endif
}
