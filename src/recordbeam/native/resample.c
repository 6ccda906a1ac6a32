/* Resizing pixels of four bytes, by weights that the caller has worked out. */
#include "loops.h"

/* For each pixel of the result: the int64 place of its first tap, and `taps` weights in 256ths. */
typedef struct { Py_buffer firsts, weights; int64_t count, taps; } Axis;

static int fits(Axis *axis, int64_t length) {
    axis->count = axis->firsts.len / 8;
    axis->taps = axis->count ? axis->weights.len / 8 / axis->count : 0;
    for (int64_t i = 0; i < axis->count; i++)
        if (!inside(item(&axis->firsts, i), axis->taps, length)) return 0;
    return axis->taps > 0;
}

/* Adds three rows at a time to `sums`, which is all that it usually takes. */
WIDE_VECTORS
static void mix_rows(const uint8_t *pixels, int64_t size, const Axis *down, int64_t y,
                     uint16_t *sums) {
    const uint8_t *first = pixels + size * item(&down->firsts, y);
    for (int64_t i = 0; i < size; i++) sums[i] = 128;
    for (int64_t tap = 0; tap < down->taps; tap += 3) {
        const uint8_t *rows[3] = {first, first, first};
        uint16_t weights[3] = {0, 0, 0};
        for (int k = 0; k < 3 && tap + k < down->taps; k++) {
            rows[k] += size * (tap + k);
            weights[k] = (uint16_t)item(&down->weights, y * down->taps + tap + k);
        }
        for (int64_t i = 0; i < size; i++)
            sums[i] += (uint16_t)((unsigned)weights[0] * rows[0][i] + (unsigned)weights[1] * rows[1][i]
                                  + (unsigned)weights[2] * rows[2][i]);
    }
    for (int64_t i = 0; i < size; i++) sums[i] >>= 8;
}

/* One multiplication weighs all four channels, which have 16 bits each. */
static inline void mix_columns(const uint16_t *sums, const Axis *across, int64_t taps,
                               uint8_t *out) {
    const uint8_t *firsts = across->firsts.buf, *weight = across->weights.buf;
    for (int64_t x = 0, count = across->count; x < count; x++) {
        const uint8_t *pixel = (const uint8_t *)sums + 8 * load64(firsts + 8 * x);
        uint64_t sum = 0x0080008000800080;
        for (int64_t tap = 0; tap < taps; tap++, weight += 8)
            sum += load64(weight) * load64(pixel + 8 * tap);
        sum = sum >> 8 & 0x00FF00FF00FF00FF;
        sum = (sum | sum >> 8) & 0x0000FFFF0000FFFF;
        uint32_t packed = (uint32_t)(sum | sum >> 16);
        memcpy(out + 4 * x, &packed, 4);
    }
}

/* resample(pixels, width, firsts and weights down, firsts and weights across, out) */
PyObject *resample(PyObject *self, PyObject *args) {
    Py_buffer pixels, out;
    int width;
    Axis down, across;
    if (!PyArg_ParseTuple(args, "y*iy*y*y*y*w*", &pixels, &width, &down.firsts, &down.weights,
                          &across.firsts, &across.weights, &out))
        return NULL;
    int ok = width > 0 && fits(&down, pixels.len / 4 / width) && fits(&across, width)
        && out.len / 4 / across.count >= down.count;
    uint16_t *sums = ok ? malloc(8 * (size_t)width) : NULL;
    Py_BEGIN_ALLOW_THREADS
    for (int64_t y = 0; sums && y < down.count; y++) {
        mix_rows(pixels.buf, 4 * (int64_t)width, &down, y, sums);
        uint8_t *row = (uint8_t *)out.buf + 4 * across.count * y;
        if (across.taps == 3) mix_columns(sums, &across, 3, row); /* Compilers unroll these two. */
        else if (across.taps == 4) mix_columns(sums, &across, 4, row);
        else mix_columns(sums, &across, across.taps, row);
    }
    Py_END_ALLOW_THREADS
    Py_buffer *held[] = {&pixels, &down.firsts, &down.weights, &across.firsts, &across.weights, &out};
    for (int i = 0; i < 6; i++) PyBuffer_Release(held[i]);
    if (!sums) return ok ? PyErr_NoMemory() : PyErr_Format(PyExc_ValueError, "taps do not fit");
    free(sums);
    Py_RETURN_NONE;
}
