#include "report/compare/diff/line_map.h"

#include <ctype.h>
#include <stddef.h>

enum {
	/* So many lines of each version are aligned at a time, at a cost of their square. */
	LONGEST_GAP = 200,
	/* Against 1 for a blank line. */
	TEXT_WEIGHT = 4,
};

struct text {
	uint32_t count[2], last_line[2];
	bool is_blank;
};

struct line {
	const struct text *text;
	uint32_t partner; /* in the other version */
	bool is_paired;
};

typedef VEC(struct line) line_list;

struct alignment {
	/* Item N is line N. The first and last items stand for the file's ends, and are paired. */
	line_list then, now;
	uint16_t score[LONGEST_GAP + 1][LONGEST_GAP + 1];
};

/* Takes the next line off the text, without the white space around it. */
static struct source_file next_line(struct source_file *rest)
{
	const char *end = memchr(rest->text, '\n', rest->size);
	struct source_file line = { rest->text, end ? (size_t)(end - rest->text) + 1 : rest->size };
	rest->text += line.size;
	rest->size -= line.size;
	while (line.size && isspace((unsigned char)line.text[line.size - 1]))
		line.size--;
	for (; line.size && isspace((unsigned char)*line.text); line.size--)
		line.text++;
	return line;
}

static struct error *read_lines(struct alignment *lines, struct table *texts, size_t side,
				struct source_file rest)
{
	line_list *list = side ? &lines->now : &lines->then;
	TRY(vec_add(list, (struct line){ 0 }));
	while (rest.size) {
		struct source_file line = next_line(&rest);
		struct text *text = table_put(texts, line.text, line.size, sizeof(*text), NULL);
		TRY_ALLOC(text);
		text->is_blank = !line.size;
		text->count[side]++;
		text->last_line[side] = (uint32_t)list->count;
		TRY(vec_add(list, (struct line){ text }));
	}
	return vec_add(list, (struct line){ 0 });
}

static void pair(struct alignment *lines, struct line *old, struct line *new)
{
	old->partner = (uint32_t)(new - lines->now.items);
	old->is_paired = new->is_paired = true;
}

static ptrdiff_t gap_length(const struct line *first, ptrdiff_t step)
{
	ptrdiff_t length = 0;
	while (length < LONGEST_GAP && !first[length * step].is_paired)
		length++;
	return length;
}

/* Pairs the longest common subsequence of the unpaired lines on one side of a pair. */
static void align_gap(struct alignment *lines, struct line *paired, ptrdiff_t step)
{
	struct line *old = paired + step, *new = &lines->now.items[paired->partner] + step;
	ptrdiff_t rows = gap_length(old, step), columns = rows ? gap_length(new, step) : 0;
	uint16_t(*score)[LONGEST_GAP + 1] = lines->score;
	for (ptrdiff_t i = rows; i >= 0; i--) {
		for (ptrdiff_t j = columns; j >= 0; j--) {
			if (i == rows || j == columns)
				score[i][j] = 0;
			else if (old[i * step].text == new[j * step].text)
				score[i][j] = score[i + 1][j + 1] +
					      (old[i * step].text->is_blank ? 1 : TEXT_WEIGHT);
			else
				score[i][j] = MAX(score[i + 1][j], score[i][j + 1]);
		}
	}
	for (ptrdiff_t i = 0, j = 0; score[i][j];) {
		if (old[i * step].text == new[j * step].text)
			pair(lines, &old[i++ * step], &new[j++ * step]);
		else if (score[i + 1][j] == score[i][j])
			i++;
		else
			j++;
	}
}

static void align(struct alignment *lines)
{
	struct line *first = lines->then.items, *last = first + lines->then.count - 1;
	pair(lines, first, lines->now.items);
	pair(lines, last, &lines->now.items[lines->now.count - 1]);
	for (struct line *old = first + 1; old < last; old++) {
		const struct text *text = old->text;
		if (!text->is_blank && text->count[0] == 1 && text->count[1] == 1)
			pair(lines, old, &lines->now.items[text->last_line[1]]);
	}
	for (struct line *old = first; old < last; old++) {
		if (old->is_paired)
			align_gap(lines, old, 1);
	}
	/* For the lines whose predecessor has moved away. */
	for (struct line *old = last; old > first; old--) {
		if (old->is_paired)
			align_gap(lines, old, -1);
	}
	for (struct line *old = first + 1; old < last; old++) {
		if (old->is_paired || !old[-1].is_paired)
			continue;
		struct line *edited = &lines->now.items[old[-1].partner + 1];
		if (!edited->is_paired && edited->text->is_blank == old->text->is_blank)
			pair(lines, old, edited);
	}
}

static void alignment_deinit(struct alignment *lines)
{
	vec_free(&lines->then);
	vec_free(&lines->now);
}

struct error *line_map_make(const struct source_file *before, const struct source_file *after,
			    line_map *ret)
{
	CLEANUP(table_deinit) struct table texts = { 0 };
	CLEANUP(alignment_deinit) struct alignment lines = { 0 };
	TRY(read_lines(&lines, &texts, 0, *before));
	TRY(read_lines(&lines, &texts, 1, *after));
	align(&lines);
	for (size_t number = 0; number + 1 < lines.then.count; number++)
		TRY(vec_add(ret, lines.then.items[number].partner));
	return NULL;
}
