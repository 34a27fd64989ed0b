/* The search for a merging partner. Part of body.h.
 *
 * For coefficient vectors p and q, take b = |q|^2 and g = p.q in units of |p|^2. For k near
 * 1, the squared error of the best merge is then proportional to
 *     (1 - k) (2 (b - g^2) + 3 b (1 - k)) / (1 + b + 2 g).
 * With one output b = g^2, which leaves (p q / (p + q))^2 (1 - k)^2.
 * Partners that would all but cancel the victim are left out.
 */
static TARGET ptrdiff_t NAME(best_partner)(const void *kernel, const void *dots,
                                           const void *norms, double own_norm,
                                           ptrdiff_t count) {
    const real unit = (real)(1 / own_norm), none = (real)__builtin_inf();
    vec least = SPLAT(none);
    bits index = {0}, start = {0};
    for (ptrdiff_t j = 0; j < count; j += LANES, start += LANES) {
        const vec far = 1 - AT((const real *)kernel + j);
        const vec g = unit * AT((const real *)dots + j), b = unit * AT((const real *)norms + j);
        const vec skew = b - g * g, length = 1 + b + 2 * g;
        const vec error = far * (2 * KEEP(skew, skew > 0) + 3 * b * far) / length;
        const bits better = (bits)((g != 0) & (length > (real)1e-3) & (error < least));
        least = (vec)(((bits)error & better) | ((bits)least & ~better));
        index = (start & better) | (index & ~better);
    }
    ptrdiff_t best = -1;
    real lowest = none;
    for (int lane = 0; lane < LANES; lane++)
        if (least[lane] < lowest) lowest = least[lane], best = (ptrdiff_t)index[lane] + lane;
    return best;
}
