"""Makes jobs of the demo's recording, whose ranks stall differently. Usage: ranks_scene.py FOLDER

FOLDER/two has the demo as rank 0, and a rank 1 with every stall on every instruction. FOLDER/many has
so many like that one that the page cannot keep each rank's instructions.
"""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

MORE_THAN_THE_PAGE_KEEPS = 1_050_000
EVERY_STALL = """
INSERT INTO sample
SELECT DISTINCT function_id, pc_offset, stall.id, 1 + pc_offset / 16 * stall.id % 23, pc_offset / 16 % 2
FROM sample, stall WHERE true
ON CONFLICT DO UPDATE SET samples = samples + excluded.samples;
UPDATE function_sum AS sums SET samples = samples
    + (SELECT sum(samples) FROM sample WHERE function_id = sums.function_id)
    - (SELECT sum(samples) FROM function_sum WHERE function_id = sums.function_id)
WHERE slice = (SELECT min(slice) FROM function_sum WHERE function_id = sums.function_id);
"""


def copy_as_rank(source: Path, folder: Path, rank: int, script: str = "") -> int:
    """Gives the number of its rows of samples."""
    with closing(sqlite3.connect(shutil.copy(source, folder / f"{rank}.data"))) as db:
        # The page's size is tested, and whether the demo had spikes depends on the machine's load.
        db.executescript(
            f"PRAGMA synchronous = OFF; DELETE FROM stretch; {script}"
            f"UPDATE process SET rank = '{rank}', pid = {100 + rank};"
            f"UPDATE gpu SET uuid = 'GPU-{rank:04}';"
        )
        return db.execute("SELECT count(*) FROM sample").fetchone()[0]


demo = Path(sys.argv[1])
two, many = demo / "two", demo / "many"
two.mkdir()
copy_as_rank(demo / "gpusample.data", two, 0)
rows = copy_as_rank(demo / "gpusample.data", two, 1, EVERY_STALL)
shutil.copytree(two, many)
for rank in range(2, MORE_THAN_THE_PAGE_KEEPS // rows + 2):
    copy_as_rank(two / "1.data", many, rank)
