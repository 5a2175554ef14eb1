/* The page's tree of modules, and where in it each stack is charged. web/model/modules.js sums it.
 */
#pragma once

#include "report/analysis/label_tree.h"
#include "report/html/page_columns.h"

/* For each of the page's stacks, in their order. */
struct error *page_modules_add_stack(struct label_tree *tree, const struct path *stack,
				     struct page_columns *columns);
/* After the last. Without any module, the columns stay empty. */
struct error *page_modules_finish(struct label_tree *tree, struct page_columns *columns);
