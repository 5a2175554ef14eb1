/* With plugin.c, a library of two units. Each inlined call here has two ranges of addresses. */
void scattered(void (*launch)(int), int count);

static inline __attribute__((always_inline)) void inner(void (*launch)(int), int count)
{
	if (__builtin_expect(count > 100, 0))
		launch(1);
	launch(2);
}

static inline __attribute__((always_inline)) void outer(void (*launch)(int), int count)
{
	inner(launch, count);
	launch(3);
}

void scattered(void (*launch)(int), int count)
{
	outer(launch, count);
	launch(4);
}
