"""airflow_task.py NAMESPACE IMAGE LABEL: one task of Airflow's pod operator. The scheduler's part is left out."""

import os
import sys
from types import SimpleNamespace

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator  # type: ignore[import-not-found]
from airflow.providers.cncf.kubernetes.utils.xcom_sidecar import PodDefaults  # type: ignore[import-not-found]

namespace, image, label = sys.argv[1:]
PodDefaults.SIDECAR_CONTAINER.image = image
operator = KubernetesPodOperator(
    task_id="sum",
    name="sum",
    namespace=namespace,
    image=image,
    cmds=["sh", "-c", """echo sum=$((40 + 2)); echo '{"answer": 42}' >/airflow/xcom/return.json"""],
    labels={"nodepool.dev/label": label} if label else {},
    do_xcom_push=True,
    schedule_timeout_seconds=600,
    startup_check_interval_seconds=1,
    kubernetes_conn_id=None,
    in_cluster=False,
    config_file=os.environ["KUBECONFIG"],
)
instance = SimpleNamespace(dag_id="lab", task_id="sum", map_index=-1, try_number=1, xcom_push=lambda **_: None)
context = {"ti": instance, "task_instance": instance, "run_id": "once", "dag": SimpleNamespace(dag_id="lab")}
print("result:", operator.execute(context))
