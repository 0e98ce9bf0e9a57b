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
    probes: [nan, evaluate, "sync:main", metrics, addn, "xla_amp:main"]
    replicas: [1, 2, 4]
    blocks:
      # Every pair; those that the metadata forbids are recorded as unresolvable.
      - tensorflow: minors >=2.16
        keras: minors >=3

      # The releases and forced pairs that the reports name, and every Keras 3 minor beside them.
      - &keras-3
        tensorflow: 2.18.0
        keras: [minors >=3.1, 3.9.0, 3.12.0]
        force: true
      - &keras-3-0
        tensorflow: 2.17.1
        keras: 3.0.5
        force: true

      # Keras 2 comes with its TensorFlow.
      - &keras-2
        tensorflow: minors >=2.10,<2.16

      - &tf-keras
        tensorflow: [minors >=2.14, 2.18.0]
        tf-keras: match

      # The mismatch that a reporter tried first.
      - tensorflow: [2.16.2, 2.17.1]
        tf-keras: 2.15.0

      # Every probe and variant, on one TensorFlow for each Keras.
      - <<: [*keras-3, &every {replicas: 2, probes: [sync, xla_amp, convnet, gan, aggregation,
                                                     multiworker]}]
      - <<: [*keras-3-0, *every]
      - <<: [*keras-2, *every]
      - <<: [*tf-keras, *every]

  # Every feature on every Keras 3 minor, with tf-keras as the control; and every probe with the repairs.
  features:
    tensorflow: 2.18.0
    probes: [parity]
    replicas: 2
    blocks:
      - keras: minors >=3.1
        force: true
      - <<: *keras-3-0
      - tf-keras: 2.18.0
      - keras: [3.15.1+repairs, 3.16.0+repairs]
        probes: [nan, evaluate, sync, metrics, addn, xla_amp, parity, convnet, gan, aggregation,
                 multiworker]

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

  # For the scheduled workflow.
  nightly:
    tensorflow: latest
    keras: nightly
    replicas: 2
