/* The start of a producer's first segment: a header, a request ring and a response ring.
 *
 * Each ring has one writer and one reader, and neither shares its cursor. A slot is full when its
 * sequence equals the writer's count of slots, itself included; counts wrap freely. Nothing
 * is overwritten unread because a producer never has more than `depth` requests unanswered or
 * unread: submitting a request reserves its response slot. One that breaks the rule loses its own
 * responses and nothing else. */
#ifndef SHM_RING_H
#define SHM_RING_H

#include <assert.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>

#include "pixring_types.h"
#include "shm/order.h"

#define SEGMENT_MAGIC 0x676e6972786970u /* "pixring" */
#define MAX_SEGMENTS 64
#define NO_SEGMENT 255                   /* for ever: it stands for an address that is in none */
#define REQUEST_UNKNOWN_FIELD (1u << 31) /* a flag that every server refuses */
#define MAX_DEPTH 4096

/* Counts start just short of their wrap, so that every run exercises it. No sequence of the first
 * lap is 0, which a new slot holds. */
#define FIRST_COUNT (0u - 2 * MAX_DEPTH)

/* A struct pixring_image, with a place in a segment for its address. */
struct wire_image {
	uint64_t offset;
	uint32_t width, height, stride;
	uint8_t type, channels, bits;
	uint8_t segment;
};

struct request {
	uint32_t operation;
	/* None yet. A library passes on any, so a new one needs an agreed feature. */
	uint32_t flags;
	struct wire_image input, operand, output;
	union pixring_params params;
	uint64_t reserved;
	uint16_t reserved2;
	uint16_t ticket; /* comes back in the response */
	uint32_t sequence;
};

struct response {
	union pixring_result result;
	int32_t status;
	uint32_t reason;
	uint8_t reserved[18];
	uint16_t ticket;
	uint32_t sequence;
};

/* A side that wants to be woken counts its flag up, fences fully and looks at its ring again. The
 * other side publishes, fences fully, reads the flag, and sends one wake-up if it has changed. One
 * of the two must see the other's store. test/model/ checks this. */
struct segment_header {
	/* Written by the server. */
	alignas(CACHE_PAIR) uint64_t magic;
	uint32_t version;
	uint32_t parked;  /* [park] the relay's flag */
	int32_t farewell; /* -errno: why the server hung up, if it lived to say */
	/* Written by the producer. */
	alignas(CACHE_PAIR) uint32_t asleep; /* [sleep] the producer's flag */
};

static_assert(sizeof(struct request) == 128, "the protocol fixes this");
static_assert(sizeof(struct response) == 64, "the protocol fixes this");
static_assert(sizeof(struct segment_header) == 256, "the protocol fixes this");

/* One side's private view of the pair. */
struct rings {
	struct segment_header *header;
	struct request *requests;
	struct response *responses;
	uint32_t mask;
	uint32_t request_count, response_count; /* slots that this side has written or read */
	uint32_t own_flag;                      /* what this side last stored in its flag */
	uint32_t answered_flag;                 /* the other's flag when this side last woke it */
};

/* `depth` is a power of two. The rest of the segment is the producer's to allocate. */
static inline size_t rings_bytes(uint32_t depth)
{
	return sizeof(struct segment_header) +
	       depth * (sizeof(struct request) + sizeof(struct response));
}

static inline struct rings rings_attach(void *segment, uint32_t depth)
{
	struct segment_header *header = (struct segment_header *)segment;
	struct request *requests = (struct request *)(header + 1);

	return (struct rings){ .header = header,
			       .requests = requests,
			       .responses = (struct response *)(requests + depth),
			       .mask = depth - 1,
			       .request_count = FIRST_COUNT,
			       .response_count = FIRST_COUNT };
}

/* Whether `depth` requests are out, as far as this side knows. */
static inline bool rings_full(const struct rings *rings)
{
	return rings->request_count - rings->response_count > rings->mask;
}

/* The slot `ahead` places after the next one that this side will write or read. */
static inline struct request *request_slot(const struct rings *rings, uint32_t ahead)
{
	return &rings->requests[(rings->request_count + ahead) & rings->mask];
}

static inline struct response *response_slot(const struct rings *rings, uint32_t ahead)
{
	return &rings->responses[(rings->response_count + ahead) & rings->mask];
}

/* [request] The pixels and the slot land before the sequence that announces them. */
static inline void request_publish(struct rings *rings)
{
	struct request *slot = request_slot(rings, 0);

	store_release(&slot->sequence, ++rings->request_count);
}

/* [request] */
static inline bool request_waiting(const struct rings *rings)
{
	return load_acquire(&request_slot(rings, 0)->sequence) == rings->request_count + 1;
}

/* Copies a waiting request out, once: the producer can still change the slot. */
static inline void request_take(struct rings *rings, struct request *copy)
{
	*copy = *request_slot(rings, 0);
	fence_compiler();
	rings->request_count++;
}

/* [response] The output pixels and the slots land before the sequences that announce them. The
 * last goes first: the reader polls only the first slot, so it does not take each of the others'
 * cache lines away just before the writer needs it. */
static inline void responses_publish(struct rings *rings, uint32_t count)
{
	for (uint32_t ahead = count; ahead--;)
		store_release(&response_slot(rings, ahead)->sequence,
			      rings->response_count + ahead + 1);
	rings->response_count += count;
}

/* [response] */
static inline bool response_waiting(const struct rings *rings)
{
	return load_acquire(&response_slot(rings, 0)->sequence) == rings->response_count + 1;
}

static inline void response_take(struct rings *rings, struct response *copy)
{
	*copy = *response_slot(rings, 0);
	rings->response_count++;
}

/* Asks for a wake-up. The caller must look at its ring again before it sleeps. */
static inline void flag_raise(struct rings *rings, uint32_t *flag)
{
	store_relaxed(flag, ++rings->own_flag);
	fence_full();
}

/* Whether the other side must now be woken. Call it after publishing and fence_full(). */
static inline bool flag_answer(struct rings *rings, const uint32_t *flag)
{
	uint32_t seen = load_relaxed(flag);

	if (seen == rings->answered_flag)
		return false;
	rings->answered_flag = seen;
	return true;
}

#endif
