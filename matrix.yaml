# A suite is a list of blocks, and a block is a product of axes. See docs/reference.md.
format: 1
default: quick

suites:
  # One Keras release for each era of behaviour. Literal versions, so listing needs no network.
  quick:
    tensorflow: 2.18.0
    probes: [nan, evaluate, "sync:main", addn, "xla_amp:main"]
    replicas: [2, 4]
    blocks:
      - keras: 3.4.1
        force: true # TensorFlow 2.18 asks for Keras 3.5 or later.
      - keras: [3.6.0, 3.7.0, 3.9.2, 3.10.0, 3.16.0]
      - tf-keras: 2.18.0

  full:
    probes: [nan, evaluate, "sync:main", metrics, addn, saving]
    replicas: 2
    blocks:
      # Every pair that pip would install. A new release of either project joins by itself.
      - {tensorflow: ">=2.21", keras: ">=3.12"}
      - {tensorflow: 2.20.*, keras: ">=3.10"}
      - {tensorflow: ">=2.18,<2.20", keras: ">=3.5"}
      - {tensorflow: 2.17.*, keras: ">=3.2"}
      - {tensorflow: 2.16.*, keras: ">=3"}

      # One probe on all pairs records which of them the metadata forbids.
      - {tensorflow: ">=2.16", keras: ">=3", probes: [nan]}

      # The releases and forced pairs that the reports name, and every Keras 3 minor beside them.
      - &keras-3
        tensorflow: 2.18.0
        keras: [minors >=3.1, 3.9.0, 3.12.0]
        force: true
        <<: &counts {replicas: [1, 2, 4], probes: [nan, evaluate, "sync:main", metrics, addn,
                                                   "xla_amp:main", saving]}
      - &keras-3-0
        tensorflow: 2.17.1
        keras: 3.0.5
        force: true
        <<: *counts
      - {tensorflow: minors >=2.16, keras: latest, replicas: 4}

      # Keras 2 comes with its TensorFlow.
      - &keras-2
        tensorflow: minors >=2.10,<2.16
        <<: *counts

      - &tf-keras
        tensorflow: [minors >=2.14, 2.18.0]
        tf-keras: match
        <<: *counts

      # The mismatch that a reporter tried first.
      - tensorflow: [2.16.2, 2.17.1]
        tf-keras: 2.15.0

      # Every probe and variant, on one TensorFlow for each Keras.
      - <<: [&every {replicas: 2, probes: [sync, xla_amp, convnet, gan, aggregation, multiworker]},
             *keras-3]
      - <<: [*every, *keras-3-0]
      - <<: [*every, *keras-2]
      - <<: [*every, *tf-keras]

  features:
    tensorflow: 2.18.0
    replicas: 2
    probes: [parity]
    blocks:
      # Every feature on every Keras 3 minor, with tf-keras as the control.
      - keras: minors >=3.5
      - {tensorflow: 2.17.1, keras: "minors >=3.2,<3.5"}
      - {tensorflow: 2.16.2, keras: "minors >=3,<3.2"}
      - tf-keras: 2.18.0

      # Each known fault on every release. A test holds this list to probes/faults.toml.
      - keras: ">=3.5"
        probes: &faults [
          "parity:main", "parity:string_input", "parity:boolean_input", "parity:sparse_input",
          "parity:clipnorm", "parity:global_clipnorm", "parity:clipvalue",
          "parity:sparse_gradients_clipped", "parity:batch_norm", "parity:batch_norm_mean",
          "parity:loss_scale_overflow", "parity:gradient_accumulation",
          "parity:accumulation_with_everything", "parity:steps_per_execution",
          "parity:reduction_mean_with_sample_weight", "parity:scalar_loss_function",
          "parity:predict_on_batch", "parity:reduction_none", "parity:finite_generator",
          "parity:counts_in_batch_logs", "parity:counts_on_batch", "parity:nadam",
          "parity:model_checkpoint", "parity:resume_from_weights_file", "parity:custom_loop",
          "parity:activity_regularizer", "parity:ema_overwrite", "parity:test_on_batch",
          "parity:mixed_float16",
          "one_step:logged_loss", "one_step:noise", "one_step:empty_share", "one_step:no_call",
          "one_step:summed_on_batch", "one_step:added_loss", "one_step:float8",
          "one_step:uneven_batch", "one_step:empty_convolution", "one_step:empty_f_score",
          "one_step:synchronized_losses", "one_step:unreduced_on_batch",
          "one_step:mixed_reductions", one_device,
          "xla_amp:main", "xla_amp:xla", "xla_amp:amp", deadlock, multiworker]
      - {tensorflow: 2.17.1, keras: ">=3.2,<3.5", probes: *faults}
      - {tensorflow: 2.16.2, keras: ">=3,<3.2", probes: *faults}

      # Where a plain model fails too, these tell whether a feature has a fault of its own.
      - keras: ">=3.5,<=3.10.0"
        probes: ["one_step:predict_on_batch", "one_step:test_on_batch", "one_step:unreduced_loss",
                 "one_step:batch_counts", "one_step:on_batch_counts"]
      - {keras: ">=3.5,<3.8", probes: ["one_step:clipping", "one_step:overflow"]}
      - {tf-keras: 2.18.0, probes: [one_step, one_device, deadlock]}

      # Every probe with the repairs, on the newest release.
      - keras: latest+repairs
        probes: [nan, evaluate, sync, metrics, addn, xla_amp, parity, one_step, one_device, convnet,
                 gan, aggregation, deadlock, multiworker, saving]

      # The known faults on every release that the repairs act on.
      - &repaired {tensorflow: 2.18.0, keras: all+repairs, probes: *faults}
      - {<<: *repaired, probes: [nan, evaluate, "sync:main", metrics, addn]}

      # The newest TensorFlow, so that it can be recommended for any feature.
      - &newest {tensorflow: latest, keras: [latest, latest+repairs], probes: *faults}
      - {<<: *newest, probes: [nan, evaluate, "sync:main", metrics, addn, saving]}
      - {tensorflow: latest, tf-keras: match, probes: *faults}

      # String inputs on the last Keras 2.
      - tensorflow: 2.15.1
        probes: ["parity:string_input", "parity:boolean_input", "parity:sparse_input",
                 "one_step:logged_loss", "one_step:noise", "one_step:no_call", one_device]

  # What results/ does not hold yet. The scheduled workflow adds it.
  wider:
    replicas: 2
    blocks:
      # `pin` ranks by the number of silent faults, so each Keras 2 is searched for them too.
      - {tensorflow: minors >=2.14, tf-keras: match, probes: *faults}
      - {tensorflow: "minors >=2.10,<2.16", probes: *faults}

      - {tensorflow: 2.17.1, keras: ">=3.2,<3.5", probes: [one_step]}
      - {tensorflow: 2.16.2, keras: ">=3,<3.2", probes: [one_step]}
      - {backend: jax, keras: minors >=3.12, probes: [one_step, one_device]}

  # For `kerasect gpu-suite`: what logical CPUs cannot show, with one release for each era.
  gpu:
    replicas: 2
    blocks:
      - tensorflow: 2.18.0
        probes: [xla_amp, nan, "sync:main"]
        keras: [3.5.0, 3.8.0, 3.10.0, 3.16.0]
      - tensorflow: 2.18.0
        probes: [xla_amp, nan, "sync:main"]
        tf-keras: 2.18.0
      - tensorflow: 2.18.0 # The NaN that one user still sees, on four GPUs.
        keras: 3.10.0
        probes: [nan]
        replicas: 4
      - backend: jax
        keras: 3.16.0
        probes: [jax_xla_amp, nan, "sync:main"]

  # Would JAX be right?
  jax:
    backend: jax
    keras: minors >=3.12
    probes: [nan, evaluate, sync, metrics, jax_xla_amp, parity]
    replicas: 2

  # The same of PyTorch, for the probes that show a known fault.
  torch:
    backend: torch
    keras: latest
    probes: [nan, evaluate, "sync:main", metrics, "parity:main", "parity:batch_norm",
             "parity:batch_norm_mean", "parity:train_step", "parity:reduction_sum",
             "parity:reduction_mean_with_sample_weight", "parity:clipnorm",
             "parity:global_clipnorm", "parity:clipvalue"]
    replicas: 2

  # For the scheduled workflow.
  nightly:
    tensorflow: latest
    keras: nightly
    replicas: 2
