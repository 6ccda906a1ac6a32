/* XXH3-64 with seed 0, for the 1 to 128 bytes that nearly every cell has, over Arrow's buffers.
 * The xxhash library hashes longer cells, and is the oracle for these. */
#include "loops.h"

#define LONGEST 128

static const uint64_t SECRET[] = { /* The first 128 bytes of XXH3's default secret. */
    0xbe4ba423396cfeb8, 0x1cad21f72c81017c, 0xdb979083e96dd4de, 0x1f67b3b7a4a44072,
    0x78e5c0cc4ee679cb, 0x2172ffcc7dd05a82, 0x8e2443f7744608b8, 0x4c263a81e69035e0,
    0xcb00c391bb52283c, 0xa32e531b8b65d088, 0x4ef90da297486471, 0xd8acdea946ef1938,
    0x3f349ce33f76faa8, 0x1d4f0bc7c7bbdcf9, 0x3159b4cd4be0518a, 0x647378d9c97e9fc8,
};

/* The two halves of the 128-bit product, xored. */
static inline uint64_t fold(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
    return a * b ^ (uint64_t)((unsigned __int128)a * b >> 64);
#else
    uint64_t low = (a & UINT32_MAX) * (b & UINT32_MAX), left = (a >> 32) * (b & UINT32_MAX);
    uint64_t cross = (low >> 32) + (left & UINT32_MAX) + (a & UINT32_MAX) * (b >> 32);
    return a * b ^ ((left >> 32) + (cross >> 32) + (a >> 32) * (b >> 32));
#endif
}

static inline uint64_t rotate(uint64_t v, int bits) { return v << bits | v >> (64 - bits); }

static inline uint64_t reverse(uint64_t v) {
    v = (v & 0x00FF00FF00FF00FF) << 8 | (v >> 8 & 0x00FF00FF00FF00FF);
    return rotate((v & 0x0000FFFF0000FFFF) << 16 | (v >> 16 & 0x0000FFFF0000FFFF), 32);
}

static inline uint64_t mix(const uint8_t *p, const uint64_t *secret) {
    return fold(load64(p) ^ secret[0], load64(p + 8) ^ secret[1]);
}

static inline uint64_t xxh3(const uint8_t *p, uint64_t n) {
    uint64_t h;
    if (n <= 3) {
        h = (uint32_t)p[0] << 16 | (uint32_t)p[n >> 1] << 24 | p[n - 1] | n << 8;
        h ^= (uint32_t)(SECRET[0] ^ SECRET[0] >> 32);
        h = (h ^ h >> 33) * 0xC2B2AE3D27D4EB4F;
        h = (h ^ h >> 29) * 0x165667B19E3779F9;
        return h ^ h >> 32;
    }
    if (n <= 8) {
        h = (load32(p + n - 4) | (uint64_t)load32(p) << 32) ^ SECRET[1] ^ SECRET[2];
        h = (h ^ rotate(h, 49) ^ rotate(h, 24)) * 0x9FB21C651E98DF25;
        h = (h ^ ((h >> 35) + n)) * 0x9FB21C651E98DF25;
        return h ^ h >> 28;
    }
    if (n <= 16) {
        uint64_t low = load64(p) ^ SECRET[3] ^ SECRET[4];
        uint64_t high = load64(p + n - 8) ^ SECRET[5] ^ SECRET[6];
        h = n + reverse(low) + high + fold(low, high);
    } else {
        h = n * 0x9E3779B185EBCA87;
        for (uint64_t i = 0; 32 * i < n; i++)
            h += mix(p + 16 * i, SECRET + 4 * i) + mix(p + n - 16 * (i + 1), SECRET + 4 * i + 2);
    }
    h = (h ^ h >> 37) * 0x165667919E3779F9;
    return h ^ h >> 32;
}

#define CHUNK 64

/* hash_text(prefix, data, int32 offsets, out): out[i] is the hash of the prefix and cell i, or 0
 * where the two are empty or longer than LONGEST. */
PyObject *hash_text(PyObject *self, PyObject *args) {
    Py_buffer prefix, data, offsets, out;
    if (!PyArg_ParseTuple(args, "y*y*y*w*", &prefix, &data, &offsets, &out)) return NULL;
    int64_t rows = out.len / 8;
    int ok = offsets.len / 4 > rows;
    Py_BEGIN_ALLOW_THREADS
    /* Cells are joined a chunk ahead of hashing: reading bytes just written would stall. */
    uint8_t joined[CHUNK][LONGEST + 16];
    int64_t sizes[CHUNK];
    const uint8_t *bounds = offsets.buf, *bytes = data.buf;
    for (int i = 0; i < CHUNK && prefix.len && prefix.len <= LONGEST; i++)
        memcpy(joined[i], prefix.buf, prefix.len);
    for (int64_t first = 0; ok && first < rows; first += CHUNK) {
        int count = rows - first < CHUNK ? (int)(rows - first) : CHUNK;
        for (int i = 0; ok && i < count; i++) {
            int64_t start = load32(bounds + 4 * (first + i));
            int64_t length = load32(bounds + 4 * (first + i + 1)) - start;
            ok = inside(start, length, data.len);
            sizes[i] = prefix.len + length;
            if (!ok || sizes[i] > LONGEST) sizes[i] = 0;
            else if (length <= 16 && data.len - start >= 16)
                memcpy(joined[i] + prefix.len, bytes + start, 16);
            else if (length) memcpy(joined[i] + prefix.len, bytes + start, length);
        }
        for (int i = 0; ok && i < count; i++) {
            uint64_t hash = sizes[i] ? xxh3(joined[i], sizes[i]) : 0;
            memcpy((uint8_t *)out.buf + 8 * (first + i), &hash, 8);
        }
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&prefix);
    PyBuffer_Release(&data);
    PyBuffer_Release(&offsets);
    PyBuffer_Release(&out);
    return ok ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "offsets out of bounds");
}
