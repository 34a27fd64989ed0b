from libc.stdint cimport uint32_t


cdef extern from "routines.h" nogil:
    enum:
        SIMD_LINE
        SIMD_PAD
        SIMD_NARROW
        SIMD_SLACK
        SIMD_SCAN
        SIMD_RUN
        SIMD_TERM_RUN
        SIMD_SCORED_ROWS
        SIMD_SCORE_ROUNDINGS

    ctypedef enum KernelKind:
        KERNEL_RBF
        KERNEL_LAPLACIAN
        KERNEL_POLY
        KERNEL_LINEAR

    ctypedef struct Formula:
        KernelKind kind
        Py_ssize_t degree
        double coef0
        bint in_runs

    ctypedef struct PackedRows:
        void* values
        void* terms
        Py_ssize_t* indices
        Py_ssize_t* starts

    ctypedef struct PackedVectors:
        void* values
        void* terms
        Py_ssize_t n_features
        const uint32_t* feature_map

    ctypedef struct Tile:
        void* data
        Py_ssize_t stride

    ctypedef struct Scan:
        void* residual
        void* rise
        void* fall
        void* diagonal
        Py_ssize_t count

    # void* means the working precision. A routine that takes a row of `count` kernel
    # values or coefficients reads and writes on to the next multiple of SIMD_PAD.
    ctypedef struct Routines:
        Py_ssize_t lanes  # values in a register
        void (*widen)(const void* values, Py_ssize_t count, double* out) noexcept nogil
        # out = (raw - centre) * scale, where centre may be NULL. Returns the term.
        # This and `compress` need SIMD_SLACK spare values after each array.
        double (*pack)(
            KernelKind kind, const double* raw, const double* centre, double scale,
            Py_ssize_t count, void* out,
        ) noexcept nogil
        # Move the non-zero values to the front, note their indices, and count them.
        Py_ssize_t (*compress)(
            void* values, Py_ssize_t count, Py_ssize_t* indices
        ) noexcept nogil
        # out[r, j] = k(row first_row + r, vector first + j). `count` is a multiple of
        # SIMD_NARROW, and the padding after it may be left as it is.
        void (*tile)(
            const Formula* formula, const PackedRows* rows, Py_ssize_t first_row,
            Py_ssize_t n_rows, const PackedVectors* vectors, Py_ssize_t first,
            Py_ssize_t count, Tile out,
        ) noexcept nogil
        # scores[r] += k(row r, vectors) . weights, without storing the values, for up
        # to SIMD_SCORED_ROWS rows. `count` is as above, and the weights' padding zero.
        void (*score)(
            const Formula* formula, const PackedRows* rows, Py_ssize_t n_rows,
            const PackedVectors* vectors, const void* weights, Py_ssize_t count,
            double* scores,
        ) noexcept nogil
        # Turn one row of sums into kernel values, in place.
        void (*finish)(
            const Formula* formula, double row_term, const void* vector_terms,
            Py_ssize_t count, void* values,
        ) noexcept nogil
        # scores[r, o] += tile[r] . coef[o], where coef is padded with zeros. With
        # several outputs, `count` need only fill whole cache lines.
        void (*reduce)(
            Tile tile, Py_ssize_t n_rows, Py_ssize_t count, Tile coef,
            Py_ssize_t n_outputs, double* scores,
        ) noexcept nogil
        # out[o] += sum over r of weights[r * row_step + o * output_step] * tile[r]
        void (*combine)(
            Tile tile, Py_ssize_t n_rows, Py_ssize_t count, const void* weights,
            Py_ssize_t row_step, Py_ssize_t output_step, Py_ssize_t n_outputs, Tile out,
        ) noexcept nogil
        # tile[r] *= sum over o of slopes[r, o] * coef[o]
        void (*modulate)(
            Tile tile, Py_ssize_t n_rows, Py_ssize_t count, Tile coef,
            Py_ssize_t n_outputs, const void* slopes,
        ) noexcept nogil
        # sums[i] = sum over j of weights[j] * columns[j][offsets[i]], in float64. If
        # `offsets` is NULL, they are those from `start` on. Nothing is padded.
        void (*sum_columns)(
            void** columns, const double* weights, Py_ssize_t n_columns,
            const Py_ssize_t* offsets, Py_ssize_t start, Py_ssize_t count, double* sums,
        ) noexcept nogil
        # out[feature] += x * weights, for each entry x of a row that has indices
        void (*spread)(
            const PackedRows* rows, Py_ssize_t row, const void* weights,
            Py_ssize_t count, Tile out,
        ) noexcept nogil
        # The slot with a non-zero dot that merges best, or -1 (see merging.h).
        Py_ssize_t (*best_partner)(
            const void* kernel, const void* dots, const void* norms, double own_norm,
            Py_ssize_t count,
        ) noexcept nogil
        # residual -= step * row. Returns the index that violates optimality most.
        Py_ssize_t (*select_single)(
            const Scan* scan, double step, const void* row
        ) noexcept nogil
        # residual -= step * (up_row - low_row). Returns LIBSVM's i, the index of the
        # highest residual + rise, or -1 if that is below `level`.
        Py_ssize_t (*select_i_up)(
            const Scan* scan, double step, const void* up_row, const void* low_row,
            double level,
        ) noexcept nogil
        # LIBSVM's j: the partner of i_up with the greatest gain, slope^2 / curvature,
        # given i_up's kernel row and the floor `tau` for the curvature. `violation`
        # gets the steepest slope.
        Py_ssize_t (*select_i_low)(
            const Scan* scan, Py_ssize_t i_up, const void* row, double tau,
            double* violation,
        ) noexcept nogil


cdef const Routines* routines(bint float32) noexcept nogil


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + SIMD_PAD - 1) // SIMD_PAD * SIMD_PAD


cdef inline Py_ssize_t narrowly_padded(Py_ssize_t count) noexcept nogil:
    return (count + SIMD_NARROW - 1) // SIMD_NARROW * SIMD_NARROW


cdef inline double get_real(
    const void* data, Py_ssize_t i, bint float32
) noexcept nogil:
    return (<const float*>data)[i] if float32 else (<const double*>data)[i]


cdef inline void set_real(
    void* data, Py_ssize_t i, bint float32, double value
) noexcept nogil:
    if float32:
        (<float*>data)[i] = <float>value
    else:
        (<double*>data)[i] = value


cdef inline void* real_at(const void* data, Py_ssize_t i, bint float32) noexcept nogil:
    return <char*>data + i * (4 if float32 else 8)
