# Boxes for rows of up to three columns (after Kanungo et al. 2002).
#
# The rows, in Morton order, form leaves of one tile. FAN leaves form a branch, and FAN branches
# one task. The boxes of FAN siblings sit in vector lanes and sift the centres together.

cdef enum:
    FAN = 16
    FAN_VECTORS = FAN // LANES

ctypedef struct Leaf:
    # TILE Points, transposed: the words of a tile, and then the rows' numbers.
    vi words[NARROW][VECTORS]
    int rows[TILE]

ctypedef struct Siblings:
    vf middle[NARROW][FAN_VECTORS]
    vf half[NARROW][FAN_VECTORS]
    vf size[FAN_VECTORS]    # bounds the length of any point in the box


cpdef bint takes_boxes(Py_ssize_t n, Py_ssize_t d, double p) noexcept:
    return d <= NARROW and p == 2 and n < 1LL << 31


cdef void set_box(Siblings* boxes, int lane, const float* low, const float* high,
                  int d) noexcept nogil:
    cdef float far, total = 0
    cdef int j
    for j in range(d):
        far = max(fabs(low[j]), fabs(high[j]))
        total += far * far
        (<float*>boxes.middle[j])[lane] = (low[j] + high[j]) / 2
        # Widened by more than the rounding of the middle and of the half side.
        (<float*>boxes.half[j])[lane] = (high[j] - low[j]) / 2 + 4 * UNIT * far
    (<float*>boxes.size)[lane] = sqrt(total) * 1.001


@cython.final
cdef class Boxes:
    """The sorted rows and their boxes, which seeding and every restart share."""

    cdef Arena memory
    cdef Team team
    cdef DenseScreen screen
    cdef Leaf* leaves
    cdef Siblings* leaf_boxes      # by branch
    cdef Siblings* branch_boxes    # by task
    cdef Py_ssize_t n, n_leaves, n_branches, n_tasks
    cdef int d

    def __init__(self, DenseScreen screen):
        cdef Py_ssize_t i
        cdef Point* points
        self.memory, self.team = Arena(), screen.team
        self.screen, self.n, self.d = screen, screen.rows.n, screen.d
        if not (screen.precision == FLOAT_CODES and takes_boxes(self.n, self.d, screen.errors.p)):
            raise ValueError("Boxes need a Euclidean screen of floats, over narrow rows.")
        screen.finest = FLOAT_CODES    # the leaves are its tiles
        self.n_leaves = pieces(self.n, TILE)
        self.n_branches = pieces(self.n_leaves, FAN)
        self.n_tasks = pieces(self.n_branches, FAN)
        self.leaves = <Leaf*>self.memory.allocate("leaves", self.n_leaves * sizeof(Leaf))
        self.leaf_boxes = <Siblings*>self.memory.zeros(
            "boxes", (self.n_branches + self.n_tasks) * sizeof(Siblings))
        self.branch_boxes = self.leaf_boxes + self.n_branches
        points = <Point*>self.leaves
        MortonSort().sort(screen, points)
        for i in range(self.n, self.n_leaves * TILE):
            points[i] = points[self.n - 1]
        self.team.run(self, <Task>Boxes.build_task, self.n_tasks, 3 * self.n)

    cdef inline int branches_in(self, Py_ssize_t task) noexcept nogil:
        return min(FAN, self.n_branches - task * FAN)

    cdef inline int leaves_in(self, Py_ssize_t branch) noexcept nogil:
        return min(FAN, self.n_leaves - branch * FAN)

    cdef void build_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef float low[NARROW]
        cdef float high[NARROW]
        cdef float branch_low[NARROW]
        cdef float branch_high[NARROW]
        cdef Py_ssize_t branch
        cdef int b, leaf, j
        for b in range(self.branches_in(task)):
            branch = task * FAN + b
            for j in range(self.d):
                branch_low[j], branch_high[j] = CLAMP, -CLAMP
            for leaf in range(self.leaves_in(branch)):
                self.build_leaf(&self.leaves[branch * FAN + leaf], low, high)
                set_box(&self.leaf_boxes[branch], leaf, low, high, self.d)
                for j in range(self.d):
                    branch_low[j] = min(branch_low[j], low[j])
                    branch_high[j] = max(branch_high[j], high[j])
            set_box(&self.branch_boxes[task], b, branch_low, branch_high, self.d)

    cdef inline void build_leaf(self, Leaf* leaf, float* low, float* high) noexcept nogil:
        cdef vi quads[VECTORS][4]
        cdef vf lows[NARROW]
        cdef vf highs[NARROW]
        cdef vf value
        cdef int v, j
        for v in range(VECTORS):
            gather_points(quads[v], <Point*>leaf + v * LANES, LANES)
        for j in range(NARROW):
            lows[j], highs[j] = vf_all(CLAMP), vf_all(-CLAMP)
            for v in range(VECTORS):
                value = clamp(as_floats(quads[v][j]))
                leaf.words[j][v] = as_ints(value)
                lows[j], highs[j] = vf_min(value, lows[j]), vf_max(value, highs[j])
        for v in range(VECTORS):
            (<vi*>leaf.rows)[v] = quads[v][NARROW]
        bound_lanes(lows, highs, self.d, low, high)

    cdef inline Tile* load(self, Py_ssize_t leaf, int thread) noexcept nogil:
        cdef Tile* t = &self.screen.tiles[thread]
        cdef vf size = vf_all((<float*>self.leaf_boxes[leaf // FAN].size)[leaf % FAN])
        cdef int v
        t.first, t.count = 0, min(TILE, self.n - leaf * TILE)
        t.words = <vi*>self.leaves[leaf].words
        memcpy(t.offsets, self.leaves[leaf].rows, 4 * TILE)
        for v in range(VECTORS):
            set_errors(t, v, size, size * vf_all(2 * UNIT), vf_all(0))
        return t

    cdef inline const float* center(self, int j) noexcept nogil:
        return <float*>self.screen.centers.values + <size_t>j * self.screen.centers.stride + HEAD

    cdef inline uint32_t within(self, const Siblings* boxes, int j,
                                const float* keys) noexcept nogil:
        """The boxes in which centre j may have a key at or under theirs."""
        cdef const float* center = self.center(j)
        cdef uint32_t lanes = 0
        cdef vf gap, total
        cdef int v, column
        for v in range(FAN_VECTORS):
            total = vf_all(0)
            for column in range(self.d):
                # The factors outweigh the rounding here and in the keys.
                gap = vf_abs(boxes.middle[column][v] - vf_all(center[column]))
                gap = vf_max(gap * vf_all(1 - 16 * UNIT) - boxes.half[column][v], vf_all(0))
                total = vf_fma(gap, gap, total)
            lanes |= at_most(total, (<vf*>keys)[v]) << (v * LANES)
        return lanes

    cdef inline void sift_as(self, const Siblings* boxes, const int* centers, int count,
                             uint16_t* kept, int d) noexcept nogil:
        """Set a bit in kept[place] for each box in which that centre may be the nearest.

        Let s be the centre nearest the middle m of a box with half sides h. Over the box,
        |X - c|^2 - |X - s|^2 is at least A - B - 2 h.|c - s|, with A = |m - c|^2, B = |m - s|^2.
        Each true distance is within e + 2u |X - .| of the rounded one, for e = 4u size + FLOOR.
        So s is nearer if the difference exceeds (2e + 2u S) S, with S the two distances' sum.
        Now 2eS <= 2^16 e^2 + 2^-16 S^2 and S^2 <= 4 (A + B + 2 |h|^2), so it is enough to exceed
        2^16 e^2 + 2^-13 (A + B + 2 |h|^2), which leaves half for the rounding of this test.
        """
        cdef vf leader[NARROW]
        cdef vf best, total, reach, difference, bar
        cdef const float* center
        cdef int v, place, j
        for v in range(FAN_VECTORS):
            best = vf_all(INFINITY)
            for j in range(d):
                leader[j] = vf_all(0)
            for place in range(count):
                center, total = self.center(centers[place]), vf_all(0)
                for j in range(d):
                    difference = boxes.middle[j][v] - vf_all(center[j])
                    total = vf_fma(difference, difference, total)
                for j in range(d):
                    leader[j] = if_less(total, best, vf_all(center[j]), leader[j])
                best = vf_min(total, best)
            difference = vf_fma(boxes.size[v], vf_all(4 * UNIT), vf_all(FLOOR))
            bar = best * vf_all(1 + 2.0 ** -13) + difference * difference * vf_all(2.0 ** 16)
            for j in range(d):
                bar = vf_fma(boxes.half[j][v], boxes.half[j][v] * vf_all(2.0 ** -12), bar)
            bar = if_less(vf_max(vf_sqrt(best), boxes.size[v]), vf_all(TRUSTED), bar,
                          vf_all(INFINITY))
            for place in range(count):
                center, total, reach = self.center(centers[place]), vf_all(0), vf_all(0)
                for j in range(d):
                    difference = boxes.middle[j][v] - vf_all(center[j])
                    total = vf_fma(difference, difference, total)
                    reach = vf_fma(vf_abs(leader[j] - vf_all(center[j])), boxes.half[j][v], reach)
                total = total * vf_all(1 - 2.0 ** -13) - (reach + reach)
                kept[place] = (kept[place] if v else 0) | at_most(total, bar) << (v * LANES)

    cdef void sift(self, const Siblings* boxes, const int* centers, int count,
                   uint16_t* kept) noexcept nogil:
        if self.d == 2:
            self.sift_as(boxes, centers, count, kept, 2)
        elif self.d == 3:
            self.sift_as(boxes, centers, count, kept, 3)
        else:
            self.sift_as(boxes, centers, count, kept, 1)


cdef inline int select(const int* centers, const uint16_t* kept, int count, uint32_t lanes,
                       int* out) noexcept nogil:
    """List the centres that one of these lanes has kept."""
    cdef int place, selected = 0
    for place in range(count):
        out[selected] = centers[place]
        selected += (kept[place] & lanes) != 0
    return selected


ctypedef struct Changes:
    # A branch's new labels. They land all over memory, so they wait until that has been fetched.
    int count
    int rows[FAN * TILE]
    int labels[FAN * TILE]


@cython.final
cdef class BoxSearch(Search):
    cdef Boxes boxes
    cdef int* sorted_labels    # spares the scattered write for a row that stays
    cdef int* owners           # by leaf: the label of all its rows, or -1
    cdef int* scratch
    cdef Py_ssize_t room

    def __init__(self, Boxes boxes, ExactCosts exact, labels):
        Search.__init__(self, boxes.screen, exact, labels)
        self.boxes = boxes
        self.sorted_labels = <int*>self.memory.allocate("sorted_labels",
                                                        4 * (TILE + 1) * boxes.n_leaves)
        self.owners = self.sorted_labels + TILE * boxes.n_leaves

    cdef int sweep(self, Py_ssize_t k) except -1:
        if self.fresh:
            self.room = round_up(k, TILE) + TILE
            self.scratch = <int*>self.memory.allocate("scratch", 16 * self.team.threads * self.room)
        return self.team.run(self, <Task>BoxSearch.label_task, self.boxes.n_tasks, 2 * self.n)

    cdef void label_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef int* in_task = self.scratch + 4 * thread * self.room
        cdef int* in_branch = in_task + self.room
        cdef int* in_leaf = in_branch + self.room
        cdef uint16_t* by_branch = <uint16_t*>(in_leaf + self.room)
        cdef uint16_t* by_leaf = by_branch + self.room
        cdef int place, b, leaf, count, contenders, survivors = 0
        cdef Py_ssize_t branch
        cdef Changes changes
        self.boxes.sift(&self.boxes.branch_boxes[task], self.distinct, self.n_distinct, by_branch)
        for place in range(self.n_distinct):
            in_task[survivors], by_branch[survivors] = self.distinct[place], by_branch[place]
            survivors += by_branch[place] != 0
        for b in range(self.boxes.branches_in(task)):
            branch = task * FAN + b
            count = select(in_task, by_branch, survivors, 1 << b, in_branch)
            by_leaf[0], changes.count = 0xffff, 0
            if count > 1:
                self.boxes.sift(&self.boxes.leaf_boxes[branch], in_branch, count, by_leaf)
            for leaf in range(self.boxes.leaves_in(branch)):
                contenders = select(in_branch, by_leaf, count, 1 << leaf, in_leaf)
                self.label_leaf(branch * FAN + leaf, in_leaf, contenders, &changes, thread)
            for place in range(changes.count):
                self.label_of[changes.rows[place]] = changes.labels[place]

    cdef inline void label_leaf(self, Py_ssize_t leaf, const int* centers, int count,
                                Changes* changes, int thread) noexcept nogil:
        cdef vi* known = <vi*>(self.sorted_labels + leaf * TILE)
        cdef const int* rows = self.boxes.leaves[leaf].rows
        cdef Tile* t
        cdef uint32_t present, changed = 0
        cdef int v, lane
        cdef vi labels
        cdef bint settled = count == 1 and (
            (<float*>self.boxes.leaf_boxes[leaf // FAN].size)[leaf % FAN] < TRUSTED)
        if settled and not self.fresh and self.owners[leaf] == centers[0]:
            return
        self.owners[leaf] = centers[0] if settled else -1
        if not settled:
            t = self.boxes.load(leaf, thread)
            self.screen.judge(t, centers, count, NULL)
        for v in range(VECTORS):
            labels = vi_all(centers[0]) if settled else (<vi*>t.labels)[v]
            changed |= differs(labels, known[v]) << (v * LANES) if not self.fresh else 0
            known[v] = labels
        present = used_lanes(min(TILE, self.n - leaf * TILE))
        changed = present if self.fresh else changed & present
        while changed:
            lane = lowest_bit(changed)
            changed &= changed - 1
            prefetch_to_write(self.label_of + rows[lane])
            changes.rows[changes.count] = rows[lane]
            changes.labels[changes.count] = (<int*>known)[lane]
            changes.count += 1
