#include "producers/bench/summary.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "shm/clock.h"
#include "shm/image.h"

#define LATENCY_FIGURES 6

static const struct {
	const char *key, *heading;
} figures[LATENCY_FIGURES] = {
	{ "min_us", "min" }, { "mean_us", "mean" },  { "p50_us", "median" },
	{ "p99_us", "p99" }, { "p999_us", "p99.9" }, { "max_us", "max" },
};

struct run {
	const struct options *options;
	const struct setting *setting;
	const struct workload *workload;
	const struct tally *tallies;
	uint32_t count;
	double rates_per_s; /* each producer's own, added up */
	struct tally all;
};

static void latencies_us(const struct latencies *latencies, double us[LATENCY_FIGURES])
{
	us[0] = (double)latencies->min_ns / MICROSECOND;
	us[1] = latencies->sum_ns / (double)MAX(latencies->count, 1) / MICROSECOND;
	us[2] = (double)latencies_percentile(latencies, 500) / MICROSECOND;
	us[3] = (double)latencies_percentile(latencies, 990) / MICROSECOND;
	us[4] = (double)latencies_percentile(latencies, 999) / MICROSECOND;
	us[5] = (double)latencies->max_ns / MICROSECOND;
}

static double seconds(const struct tally *tally)
{
	return tally->latencies.count ? (double)(tally->end_ns - tally->begin_ns) / SECOND : 0;
}

static double throughput_per_s(const struct tally *tally)
{
	return seconds(tally) ? (double)tally->latencies.count / seconds(tally) : 0;
}

static double share(const struct run *run, const struct tally *tally)
{
	if (tally == &run->all)
		return 1;
	return run->rates_per_s ? throughput_per_s(tally) / run->rates_per_s : 0;
}

/* Any more late requests than this would show in the p99. */
static bool kept_up(const struct tally *tally)
{
	return tally->late <= tally->sent / 100;
}

static void add(struct tally *all, const struct tally *one)
{
	if (one->latencies.count) {
		all->begin_ns = all->begin_ns ? MIN(all->begin_ns, one->begin_ns) : one->begin_ns;
		all->end_ns = MAX(all->end_ns, one->end_ns);
	}
	if (!all->errors)
		memcpy(all->failure, one->failure, sizeof(all->failure));
	all->errors += one->errors;
	all->mismatches += one->mismatches;
	all->lost += one->lost;
	all->sent += one->sent;
	all->late += one->late;
	all->offered_per_s += one->offered_per_s;
	latencies_merge(&all->latencies, &one->latencies);
}

static const char *waiting(const struct run *run)
{
	if (run->options->sleep)
		return "sleep";
	if (run->setting->crowded)
		return run->options->producers ? "spin, then sleep" : "spin and yield";
	return "spin";
}

static void print_json_tally(const struct run *run, const struct tally *tally)
{
	double us[LATENCY_FIGURES];

	printf("\"completed\": %" PRIu64 ", \"errors\": %" PRIu64 ", \"mismatches\": %" PRIu64
	       ", \"lost\": %" PRIu64 ", \"late\": %" PRIu64 ", \"generator_kept_up\": %s, ",
	       tally->latencies.count, tally->errors, tally->mismatches, tally->lost, tally->late,
	       kept_up(tally) ? "true" : "false");
	printf("\"seconds\": %.6f, \"offered_per_s\": %.3f, \"throughput_per_s\": %.3f, "
	       "\"share\": %.6f",
	       seconds(tally), tally->offered_per_s, throughput_per_s(tally), share(run, tally));
	latencies_us(&tally->latencies, us);
	for (int i = 0; i < LATENCY_FIGURES; i++)
		printf(", \"%s\": %.3f", figures[i].key, us[i]);
}

/* The operation's name is one that an engine knew, so it needs no escaping. */
static void print_json(const struct run *run)
{
	const struct options *options = run->options;
	const struct setting *setting = run->setting;
	const struct pixring_job *job = &run->workload->job;

	printf("{\"engine\": \"%s\", \"device\": \"%s\", \"blocks\": %u, \"threads\": %u, "
	       "\"request_memory\": \"%s\",\n",
	       setting->engine, setting->device, setting->blocks, setting->threads,
	       setting->request_memory);
	printf(" \"producers\": %u, \"idle\": %u, \"depth\": %u, \"wait\": \"%s\", \"buffers\": "
	       "\"%s\", \"load_per_s\": %.15g, \"seed\": %" PRIu64 ",\n",
	       options->producers, options->idle, options->depth, waiting(run),
	       options->fresh ? "fresh" : "reuse", options->load_per_s, options->seed);
	printf(" \"operation\": \"%s\", \"width\": %u, \"height\": %u, \"image\": \"%s\", "
	       "\"input_bytes\": %" PRIu64 ", \"output_bytes\": %" PRIu64 ", \"checked\": %s, ",
	       options->operation, options->width, options->height, scene_names[options->scene],
	       image_bytes(&job->input) + image_bytes(&job->operand), image_bytes(&job->output),
	       run->workload->checked ? "true" : "false");
	if (run->workload->reference_ns)
		printf("\"reference_us\": %.3f,\n ",
		       (double)run->workload->reference_ns / MICROSECOND);
	else
		printf("\"reference_us\": null,\n ");
	print_json_tally(run, &run->all);
	printf(",\n \"per_producer\": [");
	for (uint32_t i = 0; i < run->count; i++) {
		printf("%s\n  {", i ? "," : "");
		print_json_tally(run, &run->tallies[i]);
		printf("}");
	}
	printf("]}\n");
}

static void print_row(const struct run *run, const char *name, const struct tally *tally)
{
	double us[LATENCY_FIGURES];

	printf("%-8s %10" PRIu64, name, tally->latencies.count);
	if (run->options->load_per_s)
		printf(" %10.0f", tally->offered_per_s);
	printf(" %10.0f %5.1f%%", throughput_per_s(tally), 100 * share(run, tally));
	latencies_us(&tally->latencies, us);
	for (int i = 0; i < LATENCY_FIGURES; i++)
		printf(" %9.2f", us[i]);
	printf("\n");
}

static void print_setting(const struct run *run)
{
	const struct options *options = run->options;
	const struct setting *setting = run->setting;

	printf("engine:    %s", setting->engine);
	if (*setting->device)
		printf(" on %s", setting->device);
	else
		printf(", %u threads, no GPU", setting->blocks);
	if (*setting->device && setting->blocks)
		printf(", %u blocks of %u threads, requests in %s memory", setting->blocks,
		       setting->threads, setting->request_memory);
	printf("\nwork:      %s, %ux%u, %s images, %s buffers\n", options->operation,
	       options->width, options->height, scene_names[options->scene],
	       options->fresh ? "fresh" : "reused");
	if (options->producers)
		printf("producers: %u through a server", options->producers);
	else
		printf("producers: in-process");
	printf("; depth %u; %s; %s loop\n\n", options->depth, waiting(run),
	       options->load_per_s ? "open" : "closed");
}

static void print_table(const struct run *run)
{
	print_setting(run);
	printf("producer  completed%s achieved/s  share",
	       run->options->load_per_s ? "  offered/s" : "");
	for (int i = 0; i < LATENCY_FIGURES; i++)
		printf(" %6s us", figures[i].heading);
	printf("\n");
	for (uint32_t i = 0; run->count > 1 && i < run->count; i++) {
		char name[16];

		snprintf(name, sizeof(name), "%u", i + 1);
		print_row(run, name, &run->tallies[i]);
	}
	print_row(run, "all", &run->all);
	printf("\n%" PRIu64 " errors, %" PRIu64 " mismatches, %" PRIu64 " lost\n", run->all.errors,
	       run->all.mismatches, run->all.lost);
}

int summary_print(const struct options *options, const struct setting *setting,
		  const struct workload *workload, const struct tally *tallies)
{
	struct run run = {
		.options = options,
		.setting = setting,
		.workload = workload,
		.tallies = tallies,
		.count = MAX(options->producers, 1),
	};
	const struct tally *all = &run.all;

	for (uint32_t i = 0; i < run.count; i++) {
		add(&run.all, &tallies[i]);
		run.rates_per_s += throughput_per_s(&tallies[i]);
	}
	(options->json ? print_json : print_table)(&run);
	if (fflush(stdout))
		err(1, "cannot write the results");

	if (!workload->checked)
		warnx("the results were not checked: there is no reference for %s",
		      options->operation);
	if (!kept_up(all))
		warnx("the generator could not keep up: it sent %.1f%% of requests late, and their "
		      "latency includes that",
		      100.0 * (double)all->late / (double)all->sent);
	if (all->errors)
		warnx("a request failed: %s", all->failure);
	if (all->mismatches)
		warnx("%" PRIu64 " results differ from the reference", all->mismatches);
	if (all->lost)
		warnx("%" PRIu64 " requests never completed", all->lost);
	return all->errors || all->mismatches || all->lost;
}
