/* Decimal numbers in their usual spelling, rounded as Python and Arrow round them. */
#include <math.h>
#include <stdio.h>

typedef const uint8_t *Text;

static inline int is_digit(uint8_t c) { return (uint8_t)(c - '0') < 10; }
static inline int is_break(uint8_t c) { return c == '\n' || c == '\r'; }

/* The text ends in a line break, at which every reader stops. */
static inline Text digits(Text p, uint64_t *value) {
    uint64_t v = *value;
    for (; is_digit(*p); p++) v = v * 10 + (*p - '0');
    *value = v;
    return p;
}

/* The same, for runs whose length is hard to predict: up to eight digits at once, with no branch. */
static inline Text many_digits(Text p, Text end, uint64_t *value) {
#ifdef __GNUC__
    static const uint32_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    if (end - p >= 8 && is_digit(*p)) {
        uint64_t w = load64(p) ^ 0x3030303030303030;
        uint64_t others = ((w + 0x7676767676767676) | w) & 0x8080808080808080; /* Bytes over 9. */
        int count = (__builtin_ctzll(others >> 7 | 1ULL << 63) + 1) / 8;
        w <<= 64 - 8 * count;
        w = (w * 10 + (w >> 8)) & 0x00FF00FF00FF00FF;
        w = (w * 100 + (w >> 16)) & 0x0000FFFF0000FFFF;
        *value = *value * tens[count] + (uint32_t)(w * 10000 + (w >> 32));
        p += count;
    }
#endif
    return digits(p, value);
}

static const double TENS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                              1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                              1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* mantissa x 10^exponent, correctly rounded. */
static inline double scale(uint64_t mantissa, int exponent) {
    if (mantissa <= 1ULL << 53 && abs(exponent) <= 22) /* Both are exact, so it rounds once. */
        return exponent < 0 ? (double)mantissa / TENS[-exponent] : (double)mantissa * TENS[exponent];
#ifdef __SIZEOF_INT128__
    if (mantissa && exponent < 0 && exponent >= -27) { /* 5^27 fits 63 bits. */
        uint64_t fives = 1;
        for (int i = exponent; i < 0; i++) fives *= 5;
        int shift = 64 + __builtin_clzll(mantissa);
        unsigned __int128 top = (unsigned __int128)mantissa << shift, quotient = top / fives;
        return ldexp((double)(quotient | (quotient * fives != top)), exponent - shift);
    }
#endif
    char spelled[48]; /* It has no decimal mark, so the locale does not matter. */
    snprintf(spelled, sizeof spelled, "%llue%d", (unsigned long long)mantissa, exponent);
    return strtod(spelled, NULL);
}

static Text any_number(Text p, Text end, double *value) {
    int negative = *p == '-';
    uint64_t mantissa = 0, power = 0;
    Text first = p + (negative | (*p == '+'));
    p = digits(first, &mantissa);
    int64_t count = p - first, exponent = 0;
    if (*p == '.') {
        Text fraction = p + 1;
        p = many_digits(fraction, end, &mantissa);
        count += p - fraction;
        exponent = fraction - p;
    }
    if (!count || count > 400) return NULL;
    if (count > 19) { /* Leading zeros do not fill the mantissa. */
        for (; *first == '0' || *first == '.'; first++) count -= *first == '0';
        if (count > 19) return NULL;
    }
    if ((*p | 32) == 'e') {
        Text sign = p + 1;
        first = sign + (*sign == '-' || *sign == '+');
        p = digits(first, &power);
        if (p == first || p - first > 3) return NULL;
        exponent += *sign == '-' ? -(int64_t)power : (int64_t)power;
    }
    double magnitude = scale(mantissa, (int)exponent);
    *value = magnitude * (1 - 2 * negative);
    return isinf(magnitude) ? NULL : p;
}

/* Returns the end of the number, or NULL if it is none, or too unusual. */
static inline Text number(Text p, Text end, double *value) {
    static const double signs[] = {1, -1};
    int negative = *p == '-';
    uint64_t mantissa = 0;
    Text first = p + negative, point = digits(first, &mantissa), after = point;
    if (*point == '.') after = many_digits(point + 1, end, &mantissa);
    int is_short = point > first && after - first <= 15 && (*after | 32) != 'e';
    if (!is_short) return any_number(p, end, value);
    *value = (double)(int64_t)mantissa * signs[negative];
    if (after != point) *value /= TENS[after - point - 1];
    return after;
}
