/* Walking RecordIO frames, and copying spans of bytes. */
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
