tare_module(tare_passes
  SOURCES assign_types.cpp axis_maps.cpp choose_layouts.cpp common_subexpressions.cpp dead_code.cpp editing.cpp
          fold_affine.cpp fold_constants.cpp form_attention.cpp fuse_into_consumers.cpp fuse_into_producers.cpp
          hoist_scales.cpp inline_regions.cpp inline_views.cpp join_sums.cpp liveness.cpp merge_matmuls.cpp order_steps.cpp
          pipeline.cpp ranges.cpp skip_unread_rows.cpp slice_batch.cpp write_into_slices.cpp
          foresee_check.cpp independent_rows.cpp integer_bounds.cpp isolate_checks.cpp
  DEPENDS tare_ir)
