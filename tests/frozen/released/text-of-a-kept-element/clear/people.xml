<people><person><id>40213</id><name script="Latn">Ines Varga</name></person></people>
