"""The numbers behind the report and `surrogate validate`. It draws nothing."""
