/* The [sleep] and [park] handshakes of shm/ring.h, as producers/lib/queue.c and server/relay.c use
 * them. Each ring is reduced to its count. A lost wake-up or doorbell shows as a deadlock. */
#define DEPTH 2
#define REQUESTS 3
#define MAX_FLAG 5 /* bounds the search: the relay then parks no more */

#define SUBMITTED 0
#define ASLEEP 1
#define ANSWERED 2
#define PARKED 3
#define WORDS 4
#define WRITER(word) ((word) >= ANSWERED)
#include "memory.pml"

byte wake_ups, doorbells, notes;
bool roused;

inline flag_answer(flag, signals)
{
	seen = memory[flag];
	if
	:: seen != answered_flag -> answered_flag = seen; signals++
	:: else
	fi;
	seen = 0
}

active proctype producer()
{
	byte submitted, collected, own_flag, answered_flag, seen;

	do
	:: submitted < REQUESTS && submitted - collected < DEPTH -> /* pixring_submit() */
		submitted++;
		store_release(SUBMITTED, submitted);
#ifndef WITHOUT_SUBMIT_FENCE
		fence_full(PRODUCER);
#endif
		flag_answer(PARKED, doorbells)
	:: memory[ANSWERED] > collected -> collected++
	:: submitted > collected && memory[ANSWERED] == collected -> /* queue_await() */
		wake_ups = 0;
		own_flag++;
		store_relaxed(ASLEEP, own_flag);
#ifndef WITHOUT_SLEEP_FENCE
		fence_full(PRODUCER);
#endif
#ifdef WITHOUT_SLEEP_RECHECK
		wake_ups > 0
#else
		if
		:: memory[ANSWERED] > collected
		:: else -> wake_ups > 0
		fi
#endif
	:: collected == REQUESTS -> break
	od
}

/* relay_rouse() */
active proctype control()
{
	bool was_roused;

end:	do
	:: doorbells > 0 ->
		doorbells--;
		d_step { was_roused = roused; roused = true };
		notes = notes + !was_roused
	od
}

active proctype relay()
{
	byte answered, own_flag, answered_flag, seen;
	bool busy = true;

end:	do
	:: notes > 0 ->
		notes--;
		roused = false;
		busy = true
	:: busy && memory[SUBMITTED] > answered -> /* respond() and publish_and_wake() */
		answered++;
		store_release(ANSWERED, answered);
#ifndef WITHOUT_RESPOND_FENCE
		fence_full(RELAY);
#endif
		flag_answer(ASLEEP, wake_ups)
	:: busy && memory[SUBMITTED] == answered && own_flag < MAX_FLAG -> /* can_leave() */
		own_flag++;
		store_relaxed(PARKED, own_flag);
#ifndef WITHOUT_PARK_FENCE
		fence_full(RELAY);
#endif
#ifdef WITHOUT_PARK_RECHECK
		busy = false
#else
		busy = memory[SUBMITTED] > answered
#endif
	od
}
