/* The two vector operations that C cannot express, and that ARM has one instruction for. */

/* (values * multipliers + 2^14) >> 15 */
static inline i16x8 vector_scale16(i16x8 values, i16x8 multipliers) {
#ifdef __aarch64__
    return (i16x8)vqrdmulhq_s16((int16x8_t)values, (int16x8_t)multipliers);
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
#else
    const u8x16 table[4] = {first, second, third, fourth};
    u8x16 picked = offsets & 63;
    for (int lane = 0; lane < 16; lane++) picked[lane] = ((const uint8_t *)table)[picked[lane]];
    return picked;
#endif
}
