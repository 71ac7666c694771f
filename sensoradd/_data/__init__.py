"""The caller's data in the engine's terms: readings, the task, labels, folds and moments."""

from sensoradd._data.alignment import follow, identical, index_of, join, union, without_ids
from sensoradd._data.calibration import (
    LINEAR_LOG_ODDS,
    MIN_SLOPE,
    Calibration,
    Softmax,
    ridge_logistic,
)
from sensoradd._data.encoding import FEWEST_OF_A_CLASS, TASKS, as_binary
from sensoradd._data.folds import Folds, Layout, Split, plan_folds, rebalanced, stratified_splits
from sensoradd._data.frames import (
    as_pandas,
    as_vector,
    column_name,
    is_frame,
    is_one_shot,
    iter_rows,
    materialise,
    snapshot,
)
from sensoradd._data.labels import LabelledRows, Labels, LabelStream
from sensoradd._data.moments import MIN_RIDGE, MIN_SIZE, Moments, Store, border, ridge_lda
from sensoradd._data.notation import (
    BELOW_LIMIT,
    SHARES_OF_LIMIT,
    Notation,
    as_number,
    is_blank,
    looks_numeric,
)
from sensoradd._data.readings import (
    Categories,
    Category,
    Cells,
    Readings,
    Schema,
    any_present,
    side_by_side,
    typed_frame,
)
from sensoradd._data.serial import Memory, blocks_of, in_blocks, is_one_record, is_serial, with_gap
from sensoradd._data.task import (
    BOOLEAN,
    Binary,
    Contrast,
    LeastSquares,
    Multiclass,
    Regression,
    Response,
    Task,
)
from sensoradd._data.timing import Recipe, Timeline, Timing, window_of
