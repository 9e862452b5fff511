# The sum of each cluster's rows, kept up to date by moving only the rows whose label changed.
#
# The bits depend on the data and the labels alone. Rows are cut into stripes by the shape of the
# data; a stripe applies its moves in row order, and stripes are added in order. Every sum has a
# high and a low part, so a huge value can pass through a cluster and leave the rest intact, and
# the mean of equal rows is that row.
#
# Two parts hold about 106 bits, so an addition to the low part seldom rounds. Two-sum gives what
# it loses when it does, and each column adds up the size of those losses: that is a bound on the
# error of its sum. A cluster is counted again if rows have left it and, in any column, the bound
# is above this share of the sum, which is far below one rounding.
cdef double TOLERATED_LOSS = 2.0 ** -60
# Weights are positive, so theirs is simpler: each move errs by about 2^-106 of the total, which
# matters only once that has fallen to this share of a weight that has left.
cdef double WEIGHT_COLLAPSE = 2.0 ** -30

cdef enum:
    MOVE_BATCH = 1024

ctypedef struct Tally:
    # One cluster in one stripe.
    double weight, weight_low, heaviest_removed
    int64_t size    # rows of positive weight
    bint changed
    bint lossy      # a low part has rounded. Until then, its losses are not even cleared.

ctypedef struct Account:
    # Where one cluster's rows in one stripe are added up.
    double* high    # by column; the low parts follow
    double* losses
    Tally* tally
    Py_ssize_t width


cdef inline Account later_account(Account first, Py_ssize_t j) noexcept nogil:
    return Account(first.high + 2 * j * first.width, first.losses + j * first.width,
                   first.tally + j, first.width)


cdef double* losses_of(Account account) noexcept nogil:
    if not account.tally.lossy:
        account.tally.lossy = True
        memset(account.losses, 0, 8 * account.width)
    return account.losses


cdef void add_sparse(Table table, Py_ssize_t i, Account account, double weight,
                     bint weighted) noexcept nogil:
    cdef SparseRow row = fetch_sparse(&table, i)
    cdef double* low = account.high + account.width
    cdef double value, loss
    cdef vd error
    cdef Py_ssize_t s, column
    for s in range(row.count):
        value, column = sparse_value(&table, row, s), row.columns[s]
        loss = fabs(two_sum(low + column, two_sum(account.high + column, value * weight)))
        if weighted:
            error = product_error(vd_all(value), vd_all(weight), vd_all(value * weight))
            loss += fabs(two_sum(low + column, (<double*>&error)[0]))
        if loss:
            loss += losses_of(account)[column]
            account.losses[column] = loss


cdef inline void add_to_tally(Tally* tally, double weight, bint weighted) noexcept nogil:
    tally.size += 1 if weight > 0 else -1
    tally.changed = True
    if weight < 0:
        tally.heaviest_removed = max(tally.heaviest_removed, -weight)
    if weighted:
        add_exactly(&tally.weight, &tally.weight_low, weight)


cdef inline void add_vector(Account account, Py_ssize_t part, vd value, double weight,
                            bint weighted, bint narrow) noexcept nogil:
    """`narrow` values have at most the 24 bits of a float32."""
    cdef vd* low = vd_at(account.high + account.width) + part
    cdef vd loss, product = value * vd_all(weight)
    cdef vd rest = vd_two_sum(vd_at(account.high) + part, product)
    # Narrow values mostly fit in the high part.
    if narrow and not weighted and not vd_any(rest):
        return
    loss = vd_two_sum(low, rest)
    if weighted:
        rest = vd_two_sum(low, product_error(value, vd_all(weight), product, narrow))
        loss = vd_abs(loss) + vd_abs(rest)
    # Once a weighted sum has begun to round, it does so too often for a branch to foresee.
    if weighted and account.tally.lossy:
        vd_at(account.losses)[part] = loss + vd_at(account.losses)[part]
    elif unlikely(vd_any(loss)):
        loss = vd_abs(loss) + vd_at(losses_of(account))[part]
        vd_at(account.losses)[part] = loss


cdef inline bint is_narrow(const Table* table) noexcept nogil:
    return FLOAT32 <= table.kind <= UINT16 and not table.factors


cdef inline void add_row(const Table* table, Py_ssize_t i, Account account, double weight,
                         bint weighted, double* scratch) noexcept nogil:
    """Add row i to one cluster's sums. A negative weight takes it out."""
    cdef Py_ssize_t part
    cdef Row row
    add_to_tally(account.tally, weight, weighted)
    if table.starts:
        add_sparse(table[0], i, account, weight, weighted)
        return
    row = fetch(table, i, scratch)
    for part in range(pieces(table.d, DLANES)):
        add_vector(account, part, read_vector(row, part * DLANES, table.d), weight, weighted,
                   is_narrow(table))


cdef inline uint32_t lanes_between(vi values, int low, int high) noexcept nogil:
    return differs(((values - vi_all(low)) | (vi_all(high - 1) - values)) >> 31, vi_all(-1))


cdef int list_moves(const int* labels, const int* counted, int low, int high, int* span,
                    int* out) noexcept nogil:
    """List about MOVE_BATCH rows that leave or join clusters low to high, and cut `span` to the
    rows looked at. A list lets their values be asked for ahead of time."""
    cdef int row = 0, count = 0, stop = span[0]
    cdef uint32_t lanes
    cdef vi new, old
    while count < MOVE_BATCH and row + LANES <= stop:
        new, old = (<vi*>(labels + row))[0], (<vi*>(counted + row))[0]
        lanes = differs(new, old) & (lanes_between(new, low, high) | lanes_between(old, low, high))
        list_lanes(out + count, row, lanes)
        count += count_bits(lanes)
        row += LANES
    while count < MOVE_BATCH and row < stop:
        out[count] = row
        count += labels[row] != counted[row]
        row += 1
    span[0] = row
    return count


@cython.final
cdef class Sums:
    cdef Arena memory
    cdef Team team
    cdef Rows rows
    cdef object weights_array
    cdef const double* weights
    cdef cnp.ndarray counted_array
    cdef int* counted       # the cluster that each row is counted in, or -1
    cdef readonly Py_ssize_t empty    # clusters without a row of positive weight
    cdef Py_ssize_t n, d, k, width, stripe, stripes, shares
    cdef double* sums       # [stripe][cluster][high, low][width]
    cdef double* losses     # [stripe][cluster][width]
    cdef Tally* tallies     # [stripe][cluster]
    cdef Py_ssize_t tally_stride
    cdef bint* collapsed
    cdef double* scratch
    cdef Py_ssize_t* moved  # by task
    cdef Py_ssize_t expected_moves
    cdef const int* labels
    cdef readonly cnp.ndarray masses    # by cluster, as of its last mean: see write_mean
    cdef double* mass_of
    cdef Results out
    cdef bint blank, unit

    def __init__(self, Rows rows, weights, Py_ssize_t k, Team team):
        cdef int threads = team.threads
        self.memory, self.team = Arena(), team
        self.rows, self.n, self.d, self.k, self.unit = rows, rows.n, rows.d, k, rows.unit
        self.weights_array, self.weights = weights, doubles_in(weights, rows.n, True)
        self.width = round_up(self.d, DLANES)
        # Stripes let threads share rows, at the price of k x d sums each.
        self.stripes = 64
        while self.stripes > max(1, min(
                self.n // 2048, self.n * rows.stored_per_row // (64 * k * (self.d + 20)),
                (1 << 21) // (k * self.d))):
            self.stripes //= 2
        self.stripe = round_up(pieces(self.n, self.stripes), TILE)
        # Where stripes are few, threads also share out the clusters, which changes no sum.
        self.shares = min(k, pieces(threads, self.stripes))
        self.tally_stride = k + 4    # keeps the stripes off each other's cache lines
        self.sums = <double*>self.memory.allocate("sums", 16 * self.stripes * k * self.width)
        self.losses = <double*>self.memory.allocate("losses", 8 * self.stripes * k * self.width)
        self.tallies = <Tally*>self.memory.zeros(
            "tallies", self.stripes * self.tally_stride * sizeof(Tally))
        self.collapsed = <bint*>self.memory.zeros("collapsed", k * sizeof(bint))
        self.scratch = <double*>self.memory.allocate("scratch", 8 * threads * scratch_size(self.d))
        self.moved = <Py_ssize_t*>self.memory.allocate("moved", 8 * self.stripes * self.shares)
        self.masses = zero_array(k, cnp.NPY_DOUBLE)
        self.mass_of = doubles_out(self.masses, k)
        self.counted_array = new_array(self.n, cnp.NPY_INT32)
        self.counted = ints_out(self.counted_array, self.n)
        self.team.run(self, <Task>Sums.forget_rows, self.stripes, self.n)
        self.blank, self.expected_moves = True, self.n

    cdef inline double* sum_of(self, Py_ssize_t s, Py_ssize_t j) noexcept nogil:
        return self.sums + 2 * (s * self.k + j) * self.width

    cdef inline Tally* tally_of(self, Py_ssize_t s, Py_ssize_t j) noexcept nogil:
        return self.tallies + s * self.tally_stride + j

    cdef inline Account account(self, Py_ssize_t s, Py_ssize_t j) noexcept nogil:
        return Account(self.sum_of(s, j), self.losses + (s * self.k + j) * self.width,
                       self.tally_of(s, j), self.width)

    cdef inline double* scratch_of(self, int thread) noexcept nogil:
        return self.scratch + thread * scratch_size(self.d)

    cdef void forget_rows(self, Py_ssize_t s, int thread) noexcept nogil:
        cdef Py_ssize_t first = min(s * self.stripe, self.n)
        memset(self.counted + first, 255, 4 * min(self.stripe, self.n - first))

    # Moving rows

    def follow(self, labels):
        """Count each row under its label. Returns how many of positive weight moved."""
        cdef Py_ssize_t task, moved = 0, tasks = self.stripes * self.shares
        self.labels = ints_in(labels, self.n)
        self.team.run(self, <Task>Sums.follow_task, tasks,
                      self.n / 4 + self.expected_moves * (20 + self.rows.stored_per_row))
        if self.shares > 1:
            self.team.run(self, <Task>Sums.note_labels, pieces(self.n, 1 << 16), self.n / 4)
        self.blank = False
        for task in range(tasks):
            moved += self.moved[task]
        self.expected_moves = moved
        self.count_empty()
        return moved

    cdef void note_labels(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t first = task << 16
        memcpy(self.counted + first, self.labels + first, 4 * min(1 << 16, self.n - first))

    cdef void follow_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const Table* table = &self.rows.table
        if is_plain(table, FLOAT64):
            self.follow_weighted(as_plain(table, FLOAT64), task, thread)
        elif is_plain(table, FLOAT32):
            self.follow_weighted(as_plain(table, FLOAT32), task, thread)
        elif is_plain(table, UINT8) and not self.weights:
            self.follow_as(as_plain(table, UINT8), NULL, task, thread)
        elif is_plain(table, FLOAT16) and not self.weights:
            self.follow_as(as_plain(table, FLOAT16), NULL, task, thread)
        elif is_plain(table, BFLOAT16) and not self.weights:
            self.follow_as(as_plain(table, BFLOAT16), NULL, task, thread)
        else:
            self.follow_as(table[0], self.weights, task, thread)

    cdef inline void follow_weighted(self, Table table, Py_ssize_t task, int thread) noexcept nogil:
        if self.weights:
            self.follow_as(table, self.weights, task, thread)
        else:
            self.follow_as(table, NULL, task, thread)

    cdef inline void follow_as(self, Table table, const double* weights, Py_ssize_t task,
                               int thread) noexcept nogil:
        cdef Py_ssize_t s = task // self.shares, share = task % self.shares
        cdef int low = share * self.k // self.shares, high = (share + 1) * self.k // self.shares
        cdef Py_ssize_t i, first = s * self.stripe, stop = min(first + self.stripe, self.n)
        cdef Py_ssize_t moved = 0
        cdef const int* labels = self.labels
        cdef int* counted = self.counted
        cdef Account accounts = self.account(s, 0)
        cdef double* scratch = self.scratch_of(thread)
        cdef int batch[MOVE_BATCH + LANES]
        cdef int b, count, span, source, target, ahead
        cdef bint alone = self.shares == 1
        cdef double weight
        if self.blank:
            memset(self.sum_of(s, low), 0, 16 * (high - low) * self.width)
        while first < stop and not self.team.must_stop(thread):
            span = min(stop - first, 1 << 20)
            count = list_moves(labels + first, counted + first, low, high, &span, batch)
            if not table.plain and reads_by_panel(&table) and is_dense_list(&table, batch, count):
                moved += self.follow_columns(first, batch, count, accounts, low, high)
                count = 0
            ahead = rows_in_flight(&table) if 2 * count < span or table.d > 64 else count
            if ahead < count or count < span:
                for b in range(min(ahead, count)):
                    prefetch_row(&table, first + batch[b])
            for b in range(count):
                if b + ahead < count:
                    prefetch_row(&table, first + batch[b + ahead])
                i = first + batch[b]
                source, target = counted[i], labels[i]
                if alone:
                    counted[i] = target
                weight = weight_at(weights, i)
                if weight > 0:
                    if low <= source < high:
                        add_row(&table, i, later_account(accounts, source), -weight,
                                weights != NULL, scratch)
                    if low <= target < high:
                        add_row(&table, i, later_account(accounts, target), weight,
                                weights != NULL, scratch)
                        moved += 1
            first += span
        self.moved[task] = moved

    cdef int follow_columns(self, Py_ssize_t first, const int* batch, int count, Account accounts,
                            int low, int high) noexcept nogil:
        """The same moves, a chunk of the columns at a time. Each sum meets its rows in order."""
        cdef Py_ssize_t i, chunk
        cdef int b, moved = 0
        cdef double weight
        for chunk in range(pieces(self.d, CHUNK)):
            if self.weights:
                self.follow_chunk(first, batch, count, accounts, low, high, chunk, self.weights)
            else:
                self.follow_chunk(first, batch, count, accounts, low, high, chunk, NULL)
        for b in range(count):
            i = first + batch[b]
            weight = weight_at(self.weights, i)
            if weight > 0 and low <= self.counted[i] < high:
                add_to_tally(accounts.tally + self.counted[i], -weight, self.weights != NULL)
            if weight > 0 and low <= self.labels[i] < high:
                add_to_tally(accounts.tally + self.labels[i], weight, self.weights != NULL)
                moved += 1
            if self.shares == 1:
                self.counted[i] = self.labels[i]
        return moved

    cdef inline void follow_chunk(self, Py_ssize_t first, const int* batch, int count,
                                  Account accounts, int low, int high, Py_ssize_t chunk,
                                  const double* weights) noexcept nogil:
        cdef const Table* table = &self.rows.table
        cdef const int* labels = self.labels
        cdef const int* counted = self.counted
        cdef Panel panel
        cdef vd* values
        cdef Py_ssize_t i, part, at = chunk * PARTS
        cdef Py_ssize_t parts = 1 if PARTS == 1 else min(PARTS, accounts.width // DLANES - at)
        cdef int b, source, target
        cdef bint narrow = is_narrow(table)
        cdef double weight
        forget_panel(&panel)
        for b in range(count):
            i = first + batch[b]
            source, target, weight = counted[i], labels[i], weight_at(weights, i)
            values = chunk_of(&panel, table, i, chunk)
            for part in range(parts if weight > 0 else 0):
                if low <= source < high:
                    add_vector(later_account(accounts, source), at + part, values[part], -weight,
                               weights != NULL, narrow)
                if low <= target < high:
                    add_vector(later_account(accounts, target), at + part, values[part], weight,
                               weights != NULL, narrow)

    def move(self, Py_ssize_t i, int j):
        """Count row i, of positive weight, in cluster j until the next follow()."""
        cdef Py_ssize_t s = i // self.stripe
        cdef int sign, cluster
        for sign in range(-1, 2, 2):
            cluster = j if sign > 0 else self.counted[i]
            add_row(&self.rows.table, i, self.account(s, cluster),
                    sign * weight_at(self.weights, i), self.weights != NULL,
                    self.scratch)
        self.counted[i] = j

    # Reading the sums

    cdef Tally total_tally(self, Py_ssize_t j) noexcept nogil:
        cdef Tally total = self.tally_of(0, j)[0]
        cdef Tally* tally
        cdef Py_ssize_t s
        for s in range(1, self.stripes):
            tally = self.tally_of(s, j)
            total.size += tally.size
            total.changed |= tally.changed
            total.heaviest_removed = max(total.heaviest_removed, tally.heaviest_removed)
            add_exactly(&total.weight, &total.weight_low, tally.weight)
            total.weight_low += tally.weight_low
        if not self.weights:
            total.weight = total.size
        return total

    cdef inline vd total_sum(self, Py_ssize_t j, Py_ssize_t part, vd* high,
                             vd* low) noexcept nogil:
        """One vector of cluster j's sums over all stripes. Returns a bound on their error."""
        cdef Py_ssize_t s, parts = self.width // DLANES
        cdef Account account
        cdef vd loss = vd_all(0)
        high[0], low[0] = vd_at(self.sum_of(0, j))[part], vd_at(self.sum_of(0, j))[parts + part]
        for s in range(self.stripes):
            account = self.account(s, j)
            if s:
                loss = loss + vd_abs(vd_two_sum(low, vd_two_sum(high, vd_at(account.high)[part])))
                loss = loss + vd_abs(vd_two_sum(low, vd_at(account.high)[parts + part]))
            if account.tally.lossy:
                loss = loss + vd_at(account.losses)[part]
        low[0] = vd_two_sum(high, low[0])    # once a huge term has left, the parts may cancel
        return loss

    cdef void count_empty(self) noexcept:
        cdef Py_ssize_t j, s
        self.empty = 0
        for j in range(self.k):
            s = 0
            while s < self.stripes and self.tally_of(s, j).size == 0:
                s += 1
            self.empty += s == self.stripes

    def tally(self):
        """For each cluster: its rows of positive weight, and their weight."""
        sizes, weights = new_array(self.k, cnp.NPY_INTP), new_array(self.k, cnp.NPY_DOUBLE)
        cdef Py_ssize_t* size_of = indices_out(sizes, self.k)
        cdef double* weight_of = doubles_out(weights, self.k)
        cdef Py_ssize_t j
        cdef Tally total
        for j in range(self.k):
            total = self.total_tally(j)
            size_of[j] = total.size
            weight_of[j] = total.weight + total.weight_low if total.size else 0
        return sizes, weights

    cdef void clear_changes(self) noexcept:
        cdef Py_ssize_t at
        for at in range(self.stripes * self.tally_stride):
            self.tallies[at].changed = False

    def mean(self):
        """The weighted mean of all the rows, as one float64 row."""
        cdef cnp.ndarray out = cnp.PyArray_ZEROS(2, [1, self.d], cnp.NPY_DOUBLE, 0)
        cdef Py_ssize_t j, part, parts = self.width // DLANES
        cdef vd* totals = <vd*>self.memory.zeros("totals", 16 * self.width)
        cdef double weight = 0, weight_low = 0
        cdef vd high, low
        cdef Tally total
        for j in range(self.k):
            total = self.total_tally(j)
            add_exactly(&weight, &weight_low, total.weight)
            weight_low += total.weight_low
            for part in range(parts):
                self.total_sum(j, part, &high, &low)
                vd_add_exactly(totals + part, totals + parts + part, high)
                totals[parts + part] = totals[parts + part] + low
        for part in range(parts):
            totals[part] = quotient(totals[part], totals[parts + part], weight, weight_low)
        memcpy(doubles_out(out, self.d), totals, 8 * self.d)
        return out

    def write_means(self, cnp.ndarray centers, bint everywhere=False):
        """Write the mean of each cluster that has changed, or of all, to `centers`.

        Means of unit rows are scaled to length 1. An empty cluster keeps its centre, and so
        does one whose mean is zero and cannot be scaled.
        """
        cdef Py_ssize_t j, i, tasks = pieces(self.k, self.clusters_per_task())
        cdef double cycles = self.k * (self.width + 20) * (1 + self.stripes / 4)
        cdef bint again = False
        cdef cnp.ndarray labels
        self.out = results_out(centers, self.k, self.d)
        for j in range(self.k):
            self.tally_of(0, j).changed |= everywhere
        self.team.run(self, <Task>Sums.write_task, tasks, cycles)
        for j in range(self.k):
            again |= self.collapsed[j]
        if again:
            labels = self.counted_array.copy()
            for i in range(self.n):
                if self.collapsed[self.counted[i]]:
                    self.counted[i] = -1
            memset(self.collapsed, 0, self.k * sizeof(bint))
            self.follow(labels)
            self.team.run(self, <Task>Sums.write_task, tasks, cycles)

    cdef inline Py_ssize_t clusters_per_task(self) noexcept nogil:
        return pieces(8192, (self.d + 20) * self.stripes)

    cdef void write_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t j, s, step = self.clusters_per_task()
        cdef Tally total
        for j in range(task * step, min(task * step + step, self.k)):
            total = self.total_tally(j)
            if not total.changed:
                continue
            if total.size and self.write_mean(j, total, self.scratch_of(thread)):
                for s in range(self.stripes):
                    self.tally_of(s, j).changed = False
                continue
            self.collapsed[j], self.mass_of[j] = total.size != 0, 0
            for s in range(self.stripes):
                memset(self.tally_of(s, j), 0, sizeof(Tally))
                memset(self.sum_of(s, j), 0, 16 * self.width)

    cdef bint write_mean(self, Py_ssize_t j, Tally total, double* mean) noexcept nogil:
        """False, with nothing written, if the sum has collapsed."""
        cdef Py_ssize_t part
        cdef double weight = total.weight, factor = 1
        cdef double weight_low = two_sum(&weight, total.weight_low)
        cdef vd high, low, loss, excess = vd_all(0)
        for part in range(self.width // DLANES):
            loss = self.total_sum(j, part, &high, &low)
            excess = vd_max(loss - vd_abs(high) * vd_all(TOLERATED_LOSS), excess)
            vd_at(mean)[part] = quotient(high, low, weight, weight_low)
        if total.heaviest_removed and (
                vd_any(excess) or weight < WEIGHT_COLLAPSE * total.heaviest_removed):
            return False
        if self.unit:
            factor = unit_factor(<char*>mean, FLOAT64, self.d)
            for part in range(self.d):
                mean[part] *= factor
        # What a new row pulls against: the weight, or the length of the sum of unit rows.
        self.mass_of[j] = weight / factor if factor else 0
        if factor != 0:
            write_results(self.out, j, 0, mean, self.d)
        return True
