/* Walking RecordIO frames, comparing them with a template, and copying spans of bytes. */
#include "loops.h"

/* walk_frames(data) -> int64 offsets: 0, then the end of each whole record.
 * Stops before a record that is cut or damaged; the caller finds out which. */
PyObject *walk_frames(PyObject *self, PyObject *args) {
    Py_buffer data;
    Vec ends = {0};
    if (!PyArg_ParseTuple(args, "y*", &data)) return NULL;
    Py_BEGIN_ALLOW_THREADS
    const uint8_t *bytes = data.buf;
    int64_t at = 0;
    int continued = 0;
    push(&ends, 0);
    while (data.len - at >= 8 && load32(bytes + at) == MAGIC) {
        uint32_t word = load32(bytes + at + 4), part = word >> 29;
        int64_t size = 8 + (((int64_t)(word & MAX_PAYLOAD) + 3) & ~3);
        if (part > 3 || (part >= 2) != continued || size > data.len - at) break;
        at += size;
        continued = part == 1 || part == 2;
        if (!continued) push(&ends, at);
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    return vec_finish(&ends);
}

/* gather(data, starts, lengths, out): fills out with the spans, back to back. */
PyObject *gather(PyObject *self, PyObject *args) {
    Py_buffer data, starts, lengths, out;
    if (!PyArg_ParseTuple(args, "y*y*y*w*", &data, &starts, &lengths, &out)) return NULL;
    int ok = starts.len == lengths.len;
    int64_t at = 0;
    Py_BEGIN_ALLOW_THREADS
    for (int64_t i = 0; ok && i < starts.len / 8; i++) {
        int64_t start = item(&starts, i), length = item(&lengths, i);
        ok = inside(start, length, data.len) && inside(at, length, out.len);
        if (ok && length) {
            memcpy((uint8_t *)out.buf + at, (const uint8_t *)data.buf + start, length);
            at += length;
        }
    }
    Py_END_ALLOW_THREADS
    ok = ok && at == out.len;
    PyBuffer_Release(&data);
    PyBuffer_Release(&starts);
    PyBuffer_Release(&lengths);
    PyBuffer_Release(&out);
    return ok ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "spans out of bounds");
}

/* fits_template(data, blank, mask, words) -> whether data is whole copies of blank, in the bits of
 * mask. Only the 4-byte words with these int64 numbers are compared. */
PyObject *fits_template(PyObject *self, PyObject *args) {
    Py_buffer data, blank, mask, words;
    if (!PyArg_ParseTuple(args, "y*y*y*y*", &data, &blank, &mask, &words)) return NULL;
    int ok = blank.len && mask.len == blank.len && data.len % blank.len == 0;
    Py_BEGIN_ALLOW_THREADS
    /* Word by word over a few records at a time, which stay in the nearest cache. */
    for (int64_t first = 0; ok && first < data.len; first += 64 * blank.len) {
        int64_t size = data.len - first < 64 * blank.len ? data.len - first : 64 * blank.len;
        for (int64_t w = 0; ok && w < words.len / 8; w++) {
            int64_t word = item(&words, w);
            if (!(ok = inside(word, 1, blank.len / 4))) break;
            const uint8_t *column = (const uint8_t *)data.buf + first + 4 * word;
            uint32_t expected = load32((const uint8_t *)blank.buf + 4 * word), differs = 0;
            for (int64_t at = 0; at < size; at += blank.len) differs |= load32(column + at) ^ expected;
            ok = !(differs & load32((const uint8_t *)mask.buf + 4 * word));
        }
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    PyBuffer_Release(&blank);
    PyBuffer_Release(&mask);
    PyBuffer_Release(&words);
    return PyBool_FromLong(ok);
}
