/* The two rings of shm/ring.h, with counts that wrap and an engine that finishes in any order.
 * Every request must come back exactly once, and with its own contents. */
#define DEPTH 2
#define WRAP 4 /* stands for 2^32 */
#define FIRST_COUNT 1
#define REQUESTS 7

#define REQUEST(count) ((count) % DEPTH)
#define REQUEST_SEQUENCE(count) (DEPTH + (count) % DEPTH)
#define RESPONSE(count) (2 * DEPTH + (count) % DEPTH)
#define RESPONSE_SEQUENCE(count) (3 * DEPTH + (count) % DEPTH)
#define WORDS 8
#define WRITER(word) ((word) >= 2 * DEPTH)
#include "memory.pml"

#define NEXT(count) (((count) + 1) % WRAP)
#define RINGS_FULL ((request_count + WRAP - response_count) % WRAP >= DEPTH)

#ifdef WITHOUT_RESERVATION
#define MAY_SUBMIT true
#else
#define MAY_SUBMIT (!RINGS_FULL)
#endif

active proctype producer()
{
	byte request_count = FIRST_COUNT, response_count = FIRST_COUNT;
	byte submitted, completed, ticket;
	bool out[REQUESTS + 1];

	do
	:: submitted < REQUESTS && MAY_SUBMIT ->
		submitted++;
		out[submitted] = true;
		store_relaxed(REQUEST(request_count), submitted);
#ifdef WITHOUT_REQUEST_RELEASE
		store_relaxed(REQUEST_SEQUENCE(request_count), NEXT(request_count));
#else
		store_release(REQUEST_SEQUENCE(request_count), NEXT(request_count));
#endif
		request_count = NEXT(request_count)
	:: memory[RESPONSE_SEQUENCE(response_count)] == NEXT(response_count) ->
		ticket = memory[RESPONSE(response_count)];
		assert(out[ticket]);
		out[ticket] = false;
		response_count = NEXT(response_count);
		completed++
	:: completed == REQUESTS -> break
	od
}

active proctype relay()
{
	byte request_count = FIRST_COUNT, response_count = FIRST_COUNT, ticket;
	chan engine = [DEPTH] of { byte };

end:	do
	:: memory[REQUEST_SEQUENCE(request_count)] == NEXT(request_count) && !RINGS_FULL ->
		ticket = memory[REQUEST(request_count)];
		engine ! ticket;
		request_count = NEXT(request_count)
	:: engine ? ticket ->
		if
		:: engine ! ticket /* another overtakes it */
		:: store_relaxed(RESPONSE(response_count), ticket);
#ifdef WITHOUT_RESPONSE_RELEASE
			store_relaxed(RESPONSE_SEQUENCE(response_count), NEXT(response_count));
#else
			store_release(RESPONSE_SEQUENCE(response_count), NEXT(response_count));
#endif
			response_count = NEXT(response_count)
		fi
	od
}
