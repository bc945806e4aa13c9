/* Which tiles of queries each worker (a block or cluster) takes. Both C and CUDA read this.
 *
 * Under a causal mask a tile's work grows with its index. In the first `paired_heads` heads a long
 * and a short tile make one unit, so all units are equal and a head's keys are used while L2 has
 * them. Each remaining tile is a unit of its own. Workers take units in waves, back and forth,
 * which evens out a sequence that only gets shorter. No counter is needed, and so nothing to clear.
 */
#pragma once

typedef struct {
    int heads; /* of the whole batch */
    int tiles; /* in each head */
    int paired_heads;
    int longest_first; /* the remaining tiles go by length, not head by head */
    int workers;
} attention_schedule;

typedef struct {
    int head;
    int tile;
} attention_place;

static inline int attention_pairs(const attention_schedule *s)
{
    return (s->paired_heads * s->tiles + 1) / 2;
}

static inline int attention_units(const attention_schedule *s)
{
    return attention_pairs(s) + (s->heads - s->paired_heads) * s->tiles;
}

/* Last tile, first, last but one, second... An odd middle tile pairs with the next head's. */
static inline attention_place attention_paired_place(const attention_schedule *s, int index)
{
    int head = index / s->tiles;
    int rank = index % s->tiles;
    if (head & s->tiles & 1)
        rank = s->tiles - 1 - rank;
    attention_place place = {head, rank % 2 ? rank / 2 : s->tiles - 1 - rank / 2};
    return place;
}

static inline attention_place attention_single_place(const attention_schedule *s, int index)
{
    int period = s->longest_first ? s->heads - s->paired_heads : s->tiles;
    int slow = index / period;
    int fast = index % period;
    attention_place place = {s->paired_heads + (s->longest_first ? fast : slow),
                             s->tiles - 1 - (s->longest_first ? slow : fast)};
    return place;
}

/* Finds the worker's next tile, or returns 0. `turn` starts at 0; each wave has two. */
static inline int attention_next(const attention_schedule *s, int worker, int *turn,
                                 attention_place *place)
{
    while (*turn / 2 * s->workers < attention_units(s)) {
        int wave = *turn / 2;
        int half = (*turn)++ % 2;
        int unit = wave * s->workers + (wave % 2 ? s->workers - 1 - worker : worker);
        if (unit < attention_pairs(s) && 2 * unit + half < s->paired_heads * s->tiles) {
            *place = attention_paired_place(s, 2 * unit + half);
            return 1;
        }
        if (unit >= attention_pairs(s) && unit < attention_units(s) && half == 0) {
            *place = attention_single_place(s, unit - attention_pairs(s));
            return 1;
        }
    }
    return 0;
}
