# A pass of the screen in which each centre has a price that is added to its costs. It takes each
# row to its best centre, and lists for the network the few others that are nearly as good.
#
# What is listed is defined by reference costs alone. The screen only spares measuring the rest.

cdef enum:
    LISTED = 4    # the most centres that one pass lists for a row, besides its own
    WAVE = 16384  # rows that are scanned with the same bands, whatever the number of threads

# Rough prices and costs stay below this. A screen trusts no key that is half as high.
cdef float PRICELESS = 2.0 ** 100

ctypedef struct Listing:
    # A row's own centre, and then others.
    int row, count
    bint moves    # to the first of the others
    int centers[LISTED + 1]
    double costs[LISTED + 1]
    double regrets[LISTED + 1]

ctypedef struct Rival:
    # A centre that the screen could not rule out for the rows in some lanes.
    int center
    uint32_t lanes

ctypedef struct Quote:
    double cost
    double regret     # cost + price, less that of the best; 0 for a tie
    uint32_t lot      # orders ties, so that equal rows spread over equally good centres
    int center

ctypedef struct Intake:
    # What a pass has taken for a cluster: ways out of it, dearer or not, and rows that prefer it.
    Py_ssize_t options, ties, rows
    double least_gain    # of the next such row

ctypedef struct Leaders:
    # By lane, of key + price: the lowest and the next; and the key and centre of the lowest.
    vf best[VECTORS]
    vf second[VECTORS]
    vf key[VECTORS]
    vf center[VECTORS]


cdef inline uint32_t lot_of(uint64_t row, uint64_t center) noexcept nogil:
    cdef uint64_t mixed = (row << 24 | center) * 0x9e3779b97f4a7c15ULL
    return (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15ULL >> 32


cdef inline Py_ssize_t sum_of_lanes(const Rival* rivals, int count) noexcept nogil:
    cdef Py_ssize_t r, total = 0
    for r in range(count):
        total += count_bits(rivals[r].lanes)
    return total


cdef inline bint precedes(const Quote* a, const Quote* b) noexcept nogil:
    if a.regret != b.regret:
        return a.regret < b.regret
    return a.lot < b.lot or (a.lot == b.lot and a.center < b.center)


@cython.final
cdef class BorderScan:
    cdef Arena memory
    cdef Team team
    cdef Screen screen
    cdef ExactCosts exact
    cdef Network network
    cdef Py_ssize_t n, k, block, first, stop, n_moved
    cdef Listing* listings    # [task of a wave][block]
    cdef int* n_listings
    cdef Intake* intakes
    cdef int* doubted         # [thread][block]
    cdef Rival* rivals        # [thread][k + 1]
    cdef Quote* quotes        # [thread][k + 1]

    # Priced costs tie if they differ by less than `tie` times their size plus a typical cost.
    cdef public double tie, typical_cost

    # The arguments of a pass.
    cdef const double* prices
    cdef double* bands
    cdef const double* budgets
    cdef const double* drifts
    cdef double most_moved
    cdef float* rough_prices    # in the screen's units, rounded down
    cdef float* rough_bands
    cdef float lowest_price, rounding, least_tie
    cdef bint is_screened       # unless float32 cannot hold the prices

    def __init__(self, Screen screen, ExactCosts exact, Network network):
        cdef Py_ssize_t threads = screen.team.threads, k = network.k, wave = min(network.n, WAVE)
        self.memory, self.team, self.screen, self.exact = Arena(), screen.team, screen, exact
        self.network, self.n, self.k = network, network.n, k
        self.block = self.team.rows_per_task(wave, k * screen.reference_cycles(), wave)
        self.listings = <Listing*>self.memory.allocate("listings", wave * sizeof(Listing))
        self.n_listings = <int*>self.memory.allocate("n_listings", 4 * pieces(wave, self.block))
        self.intakes = <Intake*>self.memory.allocate("intakes", k * sizeof(Intake))
        self.doubted = <int*>self.memory.allocate("doubted", 4 * threads * self.block)
        self.rivals = <Rival*>self.memory.allocate("rivals", threads * (k + 1) * sizeof(Rival))
        self.quotes = <Quote*>self.memory.allocate("quotes", threads * (k + 1) * sizeof(Quote))
        self.rough_prices = <float*>self.memory.allocate("rough_prices", 4 * k)
        self.rough_bands = <float*>self.memory.allocate("rough_bands", 4 * k)

    def scan(self, prices, bands=None, budgets=None, drifts=None, double most_moved=INFINITY):
        """Take the rows to their best centres, which are those that `exact` holds.

        With `bands`, a row keeps its label on a tie, and gets options within its cluster's band
        of the best; a band narrows once it has given its budget of those. With `drifts`, which say
        how far each price has risen against any other since the last pass, the options stay, and
        only rows that may have a better one are visited.

        Returns the number of rows that it found at another centre than their best. Past
        `most_moved` it only counts them, and the next pass must be one without `bands`.
        """
        cdef Py_ssize_t task, count
        cdef double row_cycles
        self.prices = doubles_in(prices, self.k)
        self.bands, self.drifts = doubles_out(bands, self.k, True), doubles_in(drifts, self.k, True)
        self.budgets = doubles_in(budgets, self.k, bands is None)
        memset(self.intakes, 0, self.k * sizeof(Intake))
        if not self.drifts:
            self.network.clear()
            self.screen.adapt()
            self.screen.set_centers(self.exact)
        self.n_moved, self.most_moved = 0, most_moved
        row_cycles = 20 + self.exact.rows.stored_per_row / 4 + self.k * self.screen.pair_cycles
        self.screen.begin_pass(BY_ROW)
        self.stop = 0
        while self.stop < self.n:
            self.first, self.stop = self.stop, min(self.stop + WAVE, self.n)
            self.roughen()
            count = pieces(self.stop - self.first, self.block)
            self.team.run(self, <Task>BorderScan.scan_block, count, count * self.block * row_cycles)
            with nogil:
                for task in range(count):
                    self.hand_over(self.listings + task * self.block, self.n_listings[task])
            check_signals()    # a wave may be too short for the team to look
        self.screen.end_pass()
        self.exact.check()
        return self.n_moved

    cdef void roughen(self) noexcept:
        """`rounding` covers a tie, and the few float32 operations on a price and a cost."""
        cdef double price, cost_scale = pow(self.screen.scale, self.screen.errors.p)
        cdef bint usable = 0 < cost_scale < INFINITY
        cdef Py_ssize_t j
        self.rounding, self.lowest_price = 16 * UNIT + 8 * self.tie, PRICELESS
        for j in range(self.k):
            usable &= fabs(self.prices[j]) * cost_scale < PRICELESS / 1024
        self.is_screened = usable
        self.least_tie = 2.0 ** -98 + min(
            2 * self.tie * self.typical_cost * cost_scale if usable else 0, PRICELESS)
        for j in range(self.k):
            price = self.prices[j] * cost_scale if usable else 0
            self.rough_prices[j] = price - self.rounding * fabs(price)
            self.lowest_price = min(self.lowest_price, self.rough_prices[j])
            self.rough_bands[j] = PRICELESS if not usable else min(
                self.bands[j] * cost_scale if self.bands else 0, PRICELESS)

    cdef int hand_over(self, const Listing* listings, int count) except -1 nogil:
        cdef const Listing* listing
        cdef int m
        for m in range(count):
            listing = listings + m
            if not (self.bands and self.network.units_of(listing.row)):
                self.network.relabel(listing.row, listing.centers[listing.moves])
                continue
            self.n_moved += listing.moves
            if self.n_moved > self.most_moved or (
                    listing.moves and self.drifts and not self.admits(listing)):
                self.network.slack[listing.row] = -INFINITY
            else:
                self.add_options(listing)
        return 0

    cdef inline bint admits(self, const Listing* listing) noexcept nogil:
        """A price that has fallen too far draws most rows, where the keenest few would mend it.

        Past the budget, the bar follows the gains of those admitted. Of N rows, about
        budget x ln(N / budget) then pass. The others wait for the next round.
        """
        cdef Intake* intake = &self.intakes[listing.centers[1]]
        cdef double budget = self.budgets[listing.centers[1]]
        if listing.regrets[0] < intake.least_gain:
            return False
        intake.rows += 1
        if intake.rows > budget:
            intake.least_gain += (listing.regrets[0] - intake.least_gain) / budget
        return True

    cdef inline int add_options(self, const Listing* listing) except -1 nogil:
        """Past its budget, a band follows the regrets within it, as the bar in `admits` does."""
        cdef int place, option, best = 0, row = listing.row, label = listing.centers[0]
        cdef double* band = &self.bands[label]
        cdef Intake* intake = &self.intakes[label]
        cdef double regret, budget = self.budgets[label]
        for place in range(1, listing.count):
            regret = listing.regrets[place]
            if place != listing.moves:
                if regret > band[0] or (regret == 0 and intake.ties > 2 * budget):
                    self.network.slack[row] = regret
                    break
                intake.ties += regret == 0
                intake.options += regret > 0
                if regret > 0 and intake.options > budget:
                    band[0] += (regret - band[0]) / budget
            if place == 1:
                self.network.add_option(row, label, listing.costs[0])
            option = self.network.add_option(row, listing.centers[place], listing.costs[place])
            best = option if place == 1 else best
        return self.network.gather(best) if listing.moves else 0

    cdef void scan_block(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t first = self.first + task * self.block
        cdef const int* labels = self.network.label_of + first
        cdef double* slack = self.network.slack + first
        cdef int* doubted = self.doubted + thread * self.block
        cdef Listing* start = self.listings + task * self.block
        cdef Listing* end = start
        cdef Tile* t = self.screen.open(first, thread)
        cdef int offset, tile, count = 0
        for offset in range(min(self.block, self.stop - first)):
            doubted[count] = offset
            if self.drifts:
                slack[offset] -= self.drifts[labels[offset]]
            count += not self.drifts or slack[offset] < 0
        for tile in range(pieces(count, TILE)):
            self.screen.load(t, doubted + tile * TILE, count - tile * TILE)
            end = self.scan_tile(t, end)
        self.n_listings[task] = end - start

    cdef Listing* scan_tile(self, Tile* t, Listing* out) noexcept nogil:
        """Write the listings of the tile's rows, and return their end."""
        cdef Rival* rivals = self.rivals + t.thread * (self.k + 1)
        cdef Leaders leaders
        cdef vf level[VECTORS]
        cdef vf ceiling[VECTORS]
        cdef uint32_t lanes
        cdef int lane, count
        self.find_leaders(t, &leaders)
        lanes = self.contested(t, &leaders, level, ceiling)
        if lanes:
            count = self.find_rivals(t, lanes, level, ceiling, rivals)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            out += self.list_row(t, lane, rivals, count, out)
        return out

    cdef inline void find_leaders(self, Tile* t, Leaders* out) noexcept nogil:
        cdef const vf* keys = t.keys
        cdef const float* prices
        cdef Leaders found
        cdef vf key, value
        cdef int v, place, size, first = 0
        for v in range(VECTORS):
            found.best[v] = found.second[v] = found.key[v] = vf_all(INFINITY)
            found.center[v] = vf_all(0)
        while first < self.k:
            size = self.screen.score_part(t, self.screen.all_centers, first, self.k)
            prices = self.rough_prices + first
            for place in range(size):
                for v in range(VECTORS):
                    key = keys[place * VECTORS + v]
                    value = key + vf_all(prices[place])
                    found.key[v] = if_less(value, found.best[v], key, found.key[v])
                    found.center[v] = if_less(
                        value, found.best[v], as_floats(vi_all(first + place)), found.center[v])
                    found.second[v] = vf_min(vf_max(value, found.best[v]), found.second[v])
                    found.best[v] = vf_min(value, found.best[v])
            first += size
        out[0] = found

    cdef inline vf key_within(self, Tile* t, int v, vf cost) noexcept nogil:
        """No centre within this cost has a higher key than the result."""
        cdef Errors* e = &self.screen.errors
        cost = vf_max(cost, vf_all(0)) + vf_all(2.0 ** -98)
        return highest_key(e, t, v, key_to_distance(e, cost) * vf_all(1 + e.relative))

    cdef inline vf level_of(self, Tile* t, int v, vf key, vf price, vf band) noexcept nogil:
        """Bounds cost + price + band for a centre with this key, and for all that tie with it."""
        cdef Errors* e = &self.screen.errors
        cdef vf cost = distance_to_key(e, upper_bound(e, t, v, key)) * vf_all(1 + e.relative)
        cost = vf_min(cost + band, vf_all(PRICELESS)) + vf_all(self.least_tie)
        return cost + price + vf_all(3 * self.rounding) * (cost + vf_abs(price))

    cdef inline uint32_t contested(self, Tile* t, const Leaders* leaders, vf* level,
                                   vf* ceiling) noexcept nogil:
        """The lanes whose rows may have a centre to list. The others get their slack.

        The leader's cost + price + the band bounds the cost + price of any such centre: that is
        the `level`. Its cost is then at most R = level - the lowest price. The most that a key
        can exceed its cost grows with the cost, so key + price <= level + key_within(R) - R: the
        `ceiling`.
        """
        cdef vf prices[VECTORS]
        cdef vf bands[VECTORS]
        cdef vf room
        cdef uint32_t lanes = 0
        cdef int v, lane, label, leader
        for lane in range(TILE):
            label = self.network.label_of[t.first + t.offsets[lane]]
            leader = (<int*>leaders.center)[lane]
            (<float*>prices)[lane] = self.rough_prices[leader]
            (<float*>bands)[lane] = self.rough_bands[label]
            lanes |= <uint32_t>(leader != label) << lane
            if self.bands:
                self.network.slack[t.first + t.offsets[lane]] = self.bands[label]
        for v in range(VECTORS):
            level[v] = self.level_of(t, v, leaders.key[v], prices[v], bands[v])
            room = level[v] - vf_all(self.lowest_price)
            ceiling[v] = level[v] + (self.key_within(t, v, room) * vf_all(1 + self.rounding) - room)
            lanes |= at_most(leaders.second[v], ceiling[v]) << (v * LANES)
        return lanes & used_lanes(t.count)

    cdef inline int find_rivals(self, Tile* t, uint32_t contested, vf* level,
                                const vf* ceiling, Rival* rivals) noexcept nogil:
        """List the centres that pass the ceiling, and then the level by their own price."""
        cdef const vf* keys = t.keys
        cdef vf price
        cdef uint32_t lanes = contested
        cdef int v, r, place, size = self.k, first = 0, count = 0, start, stop
        while lanes:
            prefetch_row(self.exact.table, t.first + t.offsets[lowest_bit(lanes)])
            lanes &= lanes - 1
        while first < self.k:
            if self.k > self.screen.part:
                size = self.screen.score_part(t, self.screen.all_centers, first, self.k)
            start = count
            for place in range(size):
                lanes, price = 0, vf_all(self.rough_prices[first + place])
                for v in range(VECTORS):
                    lanes |= at_most(keys[place * VECTORS + v] + price, ceiling[v]) << (v * LANES)
                rivals[count] = Rival(first + place, lanes & contested)
                count += (lanes & contested) != 0
            if self.is_screened and sum_of_lanes(rivals + start, count - start) > (
                    2 * LISTED * count_bits(contested)):
                self.lower_levels(t, rivals + start, count - start, first, level)
            stop, count = count, start
            for r in range(start, stop):
                lanes, price = 0, vf_all(self.rough_prices[rivals[r].center])
                for v in range(VECTORS):
                    lanes |= at_most(keys[(rivals[r].center - first) * VECTORS + v],
                                     self.key_within(t, v, level[v] - price)) << (v * LANES)
                lanes &= rivals[r].lanes
                rivals[count] = Rival(rivals[r].center, lanes)
                count += lanes != 0
            first += size
        return count

    cdef void lower_levels(self, Tile* t, const Rival* rivals, int count, int first,
                           vf* level) noexcept nogil:
        """A row needs only its own centre, the listed ones, and the next, which sets its slack."""
        cdef vf lowest[LISTED + 2]
        cdef vf value
        cdef int v, r, place
        for v in range(VECTORS):
            for place in range(LISTED + 2):
                lowest[place] = level[v]
            for r in range(count):
                value = self.level_of(t, v, t.keys[(rivals[r].center - first) * VECTORS + v],
                                      vf_all(self.rough_prices[rivals[r].center]), vf_all(0))
                for place in range(LISTED + 2):
                    lowest[place], value = (
                        vf_min(value, lowest[place]), vf_max(value, lowest[place]))
            level[v] = lowest[LISTED + 1]

    cdef bint list_row(self, Tile* t, int lane, const Rival* rivals, int n_rivals,
                       Listing* out) noexcept nogil:
        """Measure a row at its rivals. False if its listing holds nothing but its own centre."""
        cdef Py_ssize_t i = t.first + t.offsets[lane]
        cdef Quote* quotes = self.quotes + t.thread * (self.k + 1)
        cdef int q, chosen, label = self.network.label_of[i], count = 1
        cdef double band = self.bands[label] if self.bands else 0
        quotes[0].center = label
        for q in range(n_rivals):
            quotes[count].center = rivals[q].center
            count += rivals[q].lanes >> lane & (rivals[q].center != label)
        self.quote(i, quotes, count, t.thread)
        out.row, out.count = i, 1
        out.centers[0], out.costs[0], out.regrets[0] = label, quotes[0].cost, quotes[0].regret
        # A selection sort of the first few.
        while out.count < count:
            chosen = out.count
            for q in range(chosen + 1, count):
                chosen = q if precedes(&quotes[q], &quotes[chosen]) else chosen
            if quotes[chosen].regret > band or out.count > LISTED:
                self.network.slack[i] = min(quotes[chosen].regret, band)
                break
            quotes[chosen], quotes[out.count] = quotes[out.count], quotes[chosen]
            out.centers[out.count] = quotes[out.count].center
            out.costs[out.count] = quotes[out.count].cost
            out.regrets[out.count] = quotes[out.count].regret
            out.count += 1
        t.references += max(count - out.count - 1, 0)    # those that a finer screen would spare
        if out.count == 1:
            return False
        out.moves = quotes[0].regret > 0 if self.bands else precedes(&quotes[1], &quotes[0])
        if not self.network.units_of(i):
            self.network.slack[i] = 0    # it gets no options
        return True

    cdef inline void quote(self, Py_ssize_t i, Quote* quotes, int count, int thread) noexcept nogil:
        cdef double value, size, best = INFINITY, best_size = 0
        cdef int q
        for q in range(count):
            quotes[q].cost = self.exact.cost(i, quotes[q].center, thread)
            quotes[q].lot = lot_of(i, quotes[q].center)
        for q in range(count):
            value = quotes[q].cost + self.prices[quotes[q].center]
            size = quotes[q].cost + fabs(self.prices[quotes[q].center])
            if value < best or (value == best and size > best_size):
                best, best_size = value, size
        if not best + quotes[0].cost < INFINITY:
            self.exact.non_finite = True
        for q in range(count):
            value = quotes[q].cost + self.prices[quotes[q].center] - best
            size = quotes[q].cost + fabs(self.prices[quotes[q].center]) + best_size
            size += self.typical_cost
            quotes[q].regret = 0 if value <= self.tie * size < INFINITY else value
