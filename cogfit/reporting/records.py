"""Report blocks for a result record of any type.

This module imports every analysis. Code that knows its record's type imports that type's table module instead.
"""

from collections.abc import Iterator
from typing import assert_never

from ..comparison.result import ComparisonRecord
from ..diagnostics.fit_result import FitRecord
from ..simulation.experiment import Simulation
from ..simulation.model_recovery import ModelRecovery
from ..simulation.parameter_recovery import ParameterRecovery
from ..simulation.predictive_checks import PredictiveCheck
from ..study.results import HierarchicalRecord, StudyRecord
from . import comparison_tables, fit_tables, simulation_tables, study_tables
from .blocks import Block

SimulationRecord = Simulation | ParameterRecovery | ModelRecovery | PredictiveCheck
ResultRecord = FitRecord | HierarchicalRecord | StudyRecord | ComparisonRecord | SimulationRecord


def build_result_blocks(record: ResultRecord) -> Iterator[Block]:
    """Build the paragraphs and tables that summarize `record`."""
    match record:
        case FitRecord():
            return fit_tables.build_fit_blocks(record.to_dict())
        case HierarchicalRecord():
            return study_tables.build_hierarchical_blocks(record.to_dict())
        case StudyRecord():
            return study_tables.build_study_blocks(record.to_dict())
        case ComparisonRecord():
            return comparison_tables.build_comparison_blocks(record.to_dict())
        case Simulation():
            return simulation_tables.build_simulation_blocks(record)
        case ParameterRecovery():
            return simulation_tables.build_parameter_recovery_blocks(record)
        case ModelRecovery():
            return simulation_tables.build_model_recovery_blocks(record)
        case PredictiveCheck():
            return simulation_tables.build_predictive_check_blocks(record)
        case _:
            assert_never(record)
