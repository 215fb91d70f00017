"""DataFrames: each call builds a plan, and only an action sends it."""

from __future__ import annotations

import json
import random
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, overload

from deltawire._actions import Actions
from deltawire._data.type_messages import type_to_message
from deltawire._html import html_table
from deltawire._wire.messages import Encoded
from deltawire._wire.plan import expression, relation, subquery
from deltawire.column import (
    Column,
    ColumnOrName,
    flatten,
    messages,
    quoted,
    reference,
    sort_order,
    to_column,
    to_sql,
    to_value,
)
from deltawire.group import GroupedData
from deltawire.merge import MergeIntoWriter
from deltawire.missing import DataFrameNaFunctions, Names, Scalar
from deltawire.statistics import DataFrameStatFunctions
from deltawire.types import StructType
from deltawire.writer import DataFrameWriter, DataFrameWriterV2

if TYPE_CHECKING:
    from deltawire.streaming import DataStreamWriter

Columns: TypeAlias = "ColumnOrName | Sequence[ColumnOrName]"
Keys: TypeAlias = "ColumnOrName | int | Sequence[ColumnOrName | int]"
P = ParamSpec("P")

_JOIN_TYPES = {
    "inner": "INNER",
    "cross": "CROSS",
    **dict.fromkeys(["outer", "full", "fullouter"], "FULL_OUTER"),
    **dict.fromkeys(["left", "leftouter"], "LEFT_OUTER"),
    **dict.fromkeys(["right", "rightouter"], "RIGHT_OUTER"),
    **dict.fromkeys(["semi", "leftsemi"], "LEFT_SEMI"),
    **dict.fromkeys(["anti", "leftanti"], "LEFT_ANTI"),
}


class DataFrame(Actions):
    def select(self, *cols: Columns) -> DataFrame:
        return self._then("project", expressions=messages(flatten(cols)))

    def selectExpr(self, *expr: str | Sequence[str]) -> DataFrame:
        return self.select(list(map(to_sql, flatten(expr))))

    def filter(self, condition: ColumnOrName) -> DataFrame:
        return self._then("filter", condition=to_sql(condition)._expression)

    where = filter

    def withColumn(self, colName: str, col: Column) -> DataFrame:
        return self.withColumns({colName: col})

    def withColumns(self, colsMap: Mapping[str, Column]) -> DataFrame:
        for name, column in colsMap.items():
            if not isinstance(column, Column):
                raise TypeError(f"'{name}' needs a Column, not {column!r}. For a value, use lit().")
        aliases = [{"expr": column._expression, "name": [name]} for name, column in colsMap.items()]
        return self._then("with_columns", aliases=aliases)

    def withMetadata(self, columnName: str, metadata: dict[str, Any]) -> DataFrame:
        column = self[quoted(columnName)]._expression
        alias = {"expr": column, "name": [columnName], "metadata": json.dumps(metadata)}
        return self._then("with_columns", aliases=[alias])

    def withColumnRenamed(self, existing: str, new: str) -> DataFrame:
        return self.withColumnsRenamed({existing: new})

    def withColumnsRenamed(self, colsMap: Mapping[str, str]) -> DataFrame:
        renames = [{"col_name": old, "new_col_name": new} for old, new in colsMap.items()]
        return self._then("with_columns_renamed", renames=renames)

    def drop(self, *cols: ColumnOrName) -> DataFrame:
        names = [column for column in cols if isinstance(column, str)]
        columns = messages(column for column in cols if not isinstance(column, str))
        return self._then("drop", columns=columns, column_names=names)

    def toDF(self, *cols: str) -> DataFrame:
        return self._then("to_df", column_names=cols)

    def to(self, schema: StructType) -> DataFrame:
        return self._then("to_schema", schema=type_to_message(schema))

    def alias(self, alias: str) -> DataFrame:
        return self._then("subquery_alias", alias=alias)

    def limit(self, num: int) -> DataFrame:
        return self._then("limit", limit=num)

    def offset(self, num: int) -> DataFrame:
        return self._then("offset", offset=num)

    def distinct(self) -> DataFrame:
        return self.dropDuplicates()

    def dropDuplicates(self, subset: Sequence[str] | None = None) -> DataFrame:
        return self._deduplicated("dropDuplicates", subset)

    drop_duplicates = dropDuplicates

    def dropDuplicatesWithinWatermark(self, subset: Sequence[str] | None = None) -> DataFrame:
        return self._deduplicated("dropDuplicatesWithinWatermark", subset, within_watermark=True)

    def withWatermark(self, eventTime: str, delayThreshold: str) -> DataFrame:
        return self._then("with_watermark", event_time=eventTime, delay_threshold=delayThreshold)

    def sort(self, *cols: Keys, ascending: bool | Sequence[bool] = True) -> DataFrame:
        return self._sorted(cols, ascending, is_global=True)

    orderBy = sort

    def sortWithinPartitions(
        self, *cols: Keys, ascending: bool | Sequence[bool] = True
    ) -> DataFrame:
        return self._sorted(cols, ascending, is_global=False)

    def groupBy(self, *cols: Keys) -> GroupedData:
        return GroupedData(self, "GROUPBY", self._keys(cols))

    groupby = groupBy

    def rollup(self, *cols: Keys) -> GroupedData:
        return GroupedData(self, "ROLLUP", self._keys(cols))

    def cube(self, *cols: Keys) -> GroupedData:
        return GroupedData(self, "CUBE", self._keys(cols))

    def groupingSets(
        self, groupingSets: Sequence[Sequence[ColumnOrName]], *cols: ColumnOrName
    ) -> GroupedData:
        sets = [{"grouping_set": messages(keys)} for keys in groupingSets]
        return GroupedData(self, "GROUPING_SETS", self._keys(cols), grouping_sets=sets)

    def agg(self, *exprs: Column | Mapping[str, str]) -> DataFrame:
        return self.groupBy().agg(*exprs)

    def join(
        self, other: DataFrame, on: Columns | None = None, how: str | None = None
    ) -> DataFrame:
        keys = [] if on is None else flatten([on])
        if all(isinstance(key, str) for key in keys):
            return self._joined("join", other, how, using_columns=keys)
        if not all(isinstance(key, Column) for key in keys):
            raise TypeError("A join is on names or on conditions, not on a mix of them.")
        condition = keys[0]
        for key in keys[1:]:
            condition &= key
        return self._joined("join", other, how, join_condition=condition._expression)

    def crossJoin(self, other: DataFrame) -> DataFrame:
        return self.join(other, how="cross")

    def lateralJoin(
        self, other: DataFrame, on: Column | None = None, how: str | None = None
    ) -> DataFrame:
        condition = None if on is None else on._expression
        return self._joined("lateral_join", other, how, join_condition=condition)

    def union(self, other: DataFrame) -> DataFrame:
        return self._combined(other, "UNION", is_all=True)

    unionAll = union

    def unionByName(self, other: DataFrame, allowMissingColumns: bool = False) -> DataFrame:
        return self._combined(
            other, "UNION", is_all=True, by_name=True, allow_missing_columns=allowMissingColumns
        )

    def intersect(self, other: DataFrame) -> DataFrame:
        return self._combined(other, "INTERSECT", is_all=False)

    def intersectAll(self, other: DataFrame) -> DataFrame:
        return self._combined(other, "INTERSECT", is_all=True)

    def subtract(self, other: DataFrame) -> DataFrame:
        return self._combined(other, "EXCEPT", is_all=False)

    def exceptAll(self, other: DataFrame) -> DataFrame:
        return self._combined(other, "EXCEPT", is_all=True)

    def repartition(self, numPartitions: int | Columns, *cols: Columns) -> DataFrame:
        if isinstance(numPartitions, int) and not cols:
            return self._then("repartition", num_partitions=numPartitions, shuffle=True)
        return self._partitioned(numPartitions, cols, to_column)

    def repartitionByRange(self, numPartitions: int | Columns, *cols: Columns) -> DataFrame:
        def ordered(key: ColumnOrName) -> Column:
            return to_column(key) if to_column(key)._order else to_column(key).asc()

        return self._partitioned(numPartitions, cols, ordered)

    def coalesce(self, numPartitions: int) -> DataFrame:
        return self._then("repartition", num_partitions=numPartitions, shuffle=False)

    def hint(self, name: str, *parameters: Any) -> DataFrame:
        return self._then("hint", name=name, parameters=messages(map(to_value, parameters)))

    def sample(
        self,
        withReplacement: bool | float | None = None,
        fraction: float | None = None,
        seed: int | None = None,
    ) -> DataFrame:
        """`withReplacement` may be left out, as in `sample(0.1, 42)`."""
        if not isinstance(withReplacement, bool | None):
            seed = seed if fraction is None else int(fraction)
            withReplacement, fraction = False, withReplacement
        if fraction is None:
            raise TypeError("sample needs a fraction.")
        seed = random.getrandbits(63) if seed is None else seed
        return self._then(
            "sample", upper_bound=fraction, with_replacement=bool(withReplacement), seed=seed
        )

    def randomSplit(self, weights: Sequence[float], seed: int | None = None) -> list[DataFrame]:
        if sum(weights) <= 0 or min(weights) < 0:
            raise ValueError("The weights must not be negative, and one must be above zero.")
        seed = random.getrandbits(63) if seed is None else seed
        bounds = [total / sum(weights) for total in accumulate(weights, initial=0)]
        return [
            self._then("sample", lower_bound=a, upper_bound=b, seed=seed, deterministic_order=True)
            for a, b in pairwise(bounds)
        ]

    def unpivot(
        self, ids: Columns, values: Columns | None, variableColumnName: str, valueColumnName: str
    ) -> DataFrame:
        return self._then(
            "unpivot",
            ids=messages(flatten([ids])),
            values=None if values is None else {"values": messages(flatten([values]))},
            variable_column_name=variableColumnName,
            value_column_name=valueColumnName,
        )

    melt = unpivot

    def transpose(self, indexColumn: ColumnOrName | None = None) -> DataFrame:
        index = [] if indexColumn is None else [indexColumn]
        return self._then("transpose", index_columns=messages(index))

    def describe(self, *cols: str | Sequence[str]) -> DataFrame:
        return self._then("describe", cols=flatten(cols))

    def summary(self, *statistics: str) -> DataFrame:
        return self._then("summary", statistics=flatten(statistics))

    def transform(
        self,
        func: Callable[Concatenate[DataFrame, P], DataFrame],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> DataFrame:
        return func(self, *args, **kwargs)

    @property
    def na(self) -> DataFrameNaFunctions:
        return DataFrameNaFunctions(self)

    def fillna(self, value: Scalar | Mapping[str, Scalar], subset: Names = None) -> DataFrame:
        return self.na.fill(value, subset)

    def dropna(
        self, how: str = "any", thresh: int | None = None, subset: Names = None
    ) -> DataFrame:
        return self.na.drop(how, thresh, subset)

    def replace(self, to_replace: Any, value: Any = ..., subset: Names = None) -> DataFrame:
        return self.na.replace(to_replace, value, subset)

    @property
    def stat(self) -> DataFrameStatFunctions:
        return DataFrameStatFunctions(self)

    def corr(self, col1: str, col2: str, method: str | None = None) -> float:
        return self.stat.corr(col1, col2, method)

    def cov(self, col1: str, col2: str) -> float:
        return self.stat.cov(col1, col2)

    def crosstab(self, col1: str, col2: str) -> DataFrame:
        return self.stat.crosstab(col1, col2)

    def approxQuantile(
        self, col: str | Sequence[str], probabilities: Sequence[float], relativeError: float
    ) -> list[Any]:
        return self.stat.approxQuantile(col, probabilities, relativeError)

    @property
    def write(self) -> DataFrameWriter:
        return DataFrameWriter(self)

    @property
    def writeStream(self) -> DataStreamWriter:
        # That package reads into DataFrames, so it cannot load before this module.
        from deltawire.streaming import DataStreamWriter

        return DataStreamWriter(self)

    def writeTo(self, table: str) -> DataFrameWriterV2:
        return DataFrameWriterV2(self, table)

    def mergeInto(self, table: str, condition: Column) -> MergeIntoWriter:
        return MergeIntoWriter(self, table, condition)

    def scalar(self) -> Column:
        return Column(subquery(self._plan, "SUBQUERY_TYPE_SCALAR"), "(subquery)")

    def exists(self) -> Column:
        return Column(subquery(self._plan, "SUBQUERY_TYPE_EXISTS"), "EXISTS (subquery)")

    def colRegex(self, colName: str) -> Column:
        fields = {"col_name": colName, "plan_id": self._plan.id}
        return Column(expression("unresolved_regex", fields), colName)

    def metadataColumn(self, colName: str) -> Column:
        name = {"unparsed_identifier": colName, "plan_id": self._plan.id}
        message = expression("unresolved_attribute", {**name, "is_metadata_column": True})
        return Column(message, colName)

    @overload
    def __getitem__(self, item: str | int) -> Column: ...
    @overload
    def __getitem__(self, item: Column | list[Any] | tuple[Any, ...]) -> DataFrame: ...
    def __getitem__(self, item: Any) -> Column | DataFrame:
        if isinstance(item, int):
            item = quoted(self.columns[item])
        if isinstance(item, str):
            return reference(item, self._plan.id)
        return self.filter(item) if isinstance(item, Column) else self.select(item)

    def __getattr__(self, name: str) -> Column:
        if name.startswith(("__", "_repr_", "_ipython_")) or name not in self.columns:
            raise AttributeError(f"The DataFrame has no column or attribute '{name}'.")
        return self[name]

    def __repr__(self) -> str:
        return f"DataFrame[{', '.join(f'{name}: {kind}' for name, kind in self.dtypes)}]"

    def _repr_html_(self) -> str | None:
        return html_table(self) if self.columns and not self.isStreaming else None

    def _ipython_key_completions_(self) -> list[str]:
        return self.columns

    def _keys(self, cols: Sequence[Keys]) -> list[Column]:
        """A number is a column's position, from 1."""
        return [self._at(key) if isinstance(key, int) else to_column(key) for key in flatten(cols)]

    def _at(self, position: int) -> Column:
        if not 1 <= position <= len(self.columns):
            raise IndexError(f"No column has the position {position}. The first has 1.")
        return self[position - 1]

    def _deduplicated(self, method: str, keys: Sequence[str] | None, **how: bool) -> DataFrame:
        if isinstance(keys, str):
            raise TypeError(f"{method} takes a list of names.")
        return self._then("deduplicate", column_names=keys, all_columns_as_keys=keys is None, **how)

    def _sorted(
        self, cols: Sequence[Keys], ascending: bool | Sequence[bool], is_global: bool
    ) -> DataFrame:
        keys = self._keys(
            [
                self._at(-key).desc() if isinstance(key, int) and key < 0 else key
                for key in flatten(cols)
            ]
        )
        rising = ascending if isinstance(ascending, Sequence) else [ascending] * len(keys)
        if not keys or len(rising) != len(keys):
            raise ValueError("Sorting needs a column, and as many directions as columns.")
        order = [sort_order(k if up else k.desc()) for k, up in zip(keys, rising, strict=True)]
        return self._then("sort", order=order, is_global=is_global)

    def _partitioned(
        self, first: int | Columns, rest: Sequence[Columns], key: Callable[[ColumnOrName], Column]
    ) -> DataFrame:
        count, cols = (first, rest) if isinstance(first, int) else (None, [first, *rest])
        keys = messages(map(key, flatten(cols)))
        return self._then("repartition_by_expression", partition_exprs=keys, num_partitions=count)

    def _joined(self, kind: str, other: DataFrame, how: str | None, **on: object) -> DataFrame:
        join_type = _JOIN_TYPES.get((how or "inner").lower().replace("_", ""))
        if join_type is None:
            raise ValueError(f"The join type '{how}' is none of {', '.join(_JOIN_TYPES)}.")
        sides = {"left": self._plan.message, "right": other._as_input_of(self.sparkSession)}
        fields = {**sides, "join_type": f"JOIN_TYPE_{join_type}", **on}
        return DataFrame(self.sparkSession, relation(kind, fields))

    def _combined(self, other: DataFrame, kind: str, **how: bool) -> DataFrame:
        right = other._as_input_of(self.sparkSession)
        sides = {"left_input": self._plan.message, "right_input": right}
        fields = {**sides, "set_op_type": f"SET_OP_TYPE_{kind}", **how}
        return DataFrame(self.sparkSession, relation("set_op", fields))

    def _as_input_of(self, session: object) -> Encoded:
        # Its names and uploads could mean something else there.
        if session is not self.sparkSession:
            raise ValueError("DataFrames of two sessions cannot be combined.")
        return self._plan.message
