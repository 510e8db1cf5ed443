"""Fine-tunes a pretrained ResNet on images kept as FOLDER/CLASS/FILE.

    python examples/finetune.py FOLDER

It trains a new last layer and the last stage, and reports the accuracy on a fifth of the images that it holds out.
The weights come from the model hub, which needs `pip install 'minigrad[hub]'`.
"""

import argparse

import minigrad
from minigrad import nn
from minigrad.utils.data import DataLoader, Subset
from minigrad.vision import datasets, models, transforms

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--model", default="resnet18", choices=models.list_models(include="*resne*"))
parser.add_argument("--weights", default="timm/resnet18.a1_in1k", help="or a name such as DEFAULT")
parser.add_argument("--size", type=int, default=224, help="the side of the images that the model sees")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--output", default="finetuned.pt")
options = parser.parse_args()
minigrad.manual_seed(0)

weights = models.get_model_weights(options.model).verify(options.weights)
prepare = weights.transforms(crop_size=options.size, resize_size=options.size)
augment = [transforms.RandomResizedCrop(options.size, (0.6, 1)), transforms.RandomHorizontalFlip(), prepare]
plain, augmented = (datasets.ImageFolder(options.folder, steps) for steps in (prepare, transforms.Compose(augment)))
order = minigrad.randperm(len(plain)).tolist()
held_out = max(len(order) // 5, 1)
training = DataLoader(Subset(augmented, order[held_out:]), batch_size=16, shuffle=True)
validation = DataLoader(Subset(plain, order[:held_out]), batch_size=16)

# Evaluation mode keeps the pretrained statistics of the batch norms, which a few small batches would spoil.
model = models.get_model(options.model, weights=weights).eval().requires_grad_(False)
model.layer4.requires_grad_()
model.fc = nn.Linear(model.fc.in_features, len(plain.classes))
optimizer = minigrad.optim.AdamW(
    [{"params": model.fc.parameters()}, {"params": model.layer4.parameters(), "lr": 1e-4}], lr=3e-3
)

for epoch in range(1, options.epochs + 1):
    for images, labels in training:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    with minigrad.no_grad():
        correct = sum((model(images).argmax(1) == labels).sum().item() for images, labels in validation)
    print(f"epoch {epoch}: {correct} of {held_out} held-out images are right")

minigrad.save({"classes": plain.classes, "model": model.state_dict()}, options.output)
